title: PINNs in JAX
author: The PINNs in JAX authors
copyright: "2027"
execute:
  execute_notebooks: "off" # the site shows stored outputs; `pytest --nbval chapters` reruns them
repository:
  url: "" # https://github.com/OWNER/REPO adds the Colab button; then run `make notebooks`
  branch: main
html:
  baseurl: "" # the published site's URL, which the links in downloaded notebooks use
launch_buttons:
  colab_url: https://colab.research.google.com
sphinx:
  extra_extensions: [sphinx.ext.autodoc, sphinx.ext.napoleon]
  local_extensions:
    tools.site: .
  config:
    include_patterns: [index.md, "chapters/en/**", "chapters/zh/**"]
    templates_path: [tools/templates]
    html_static_path: [tools/static, chapters/figures/film]
    html_css_files: [book.css, tables.css, search/search.css]
    html_js_files:
      - page.js
      - figures.js
      - language-switch.js
      - overflow.js
      - slider.js
      - search/highlight.js
    html_use_index: false
    html_domain_indices: false
    copybutton_prompt_text: '>>> |\.\.\.(?: |$)'
    copybutton_prompt_is_regexp: true
    autodoc_typehints: none
    autodoc_member_order: bysource
    napoleon_attr_annotations: false
