name: Book

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.13" # for the Colab tests; the next step's version is the default
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - run: sudo apt-get update && sudo apt-get install --yes fonts-noto-cjk
      - run: make test
        env:
          REQUIRE_BROWSER: "1"
          REQUIRE_COLAB_PYTHON: "1"

  floors:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.13"
      - run: make floors COLAB_PYTHON=python3.13

  publish:
    if: github.event_name == 'push'
    needs: [test, floors]
    runs-on: ubuntu-latest
    concurrency: pages
    permissions:
      contents: write
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - name: Look up the site's URL
        run: |
          site_url=$(gh api "repos/$GITHUB_REPOSITORY/pages" --jq .html_url)
          echo "SITE_URL=$site_url" >> "$GITHUB_ENV"
        env:
          GH_TOKEN: ${{ github.token }}
      - name: Write the URLs of the repository and the site to _config.yml
        id: configure
        run: |
          sed -i -e "s|^  url: .*|  url: $GITHUB_SERVER_URL/$GITHUB_REPOSITORY|" \
            -e "s|^  baseurl: .*|  baseurl: $SITE_URL|" \
            -e "s|^  branch: .*|  branch: published-notebooks|" _config.yml
      - run: make notebooks book
      - name: Replace the notebooks by their downloads, whose links point at the site
        id: copy-downloads
        run: cp -R _build/html/_sources/chapters .
      # Colab opens a notebook from the repository, so the published notebooks need a branch.
      - name: Push the notebooks that the Colab links open
        run: |
          git -c user.name=github-actions -c user.email=github-actions@users.noreply.github.com \
            commit --all --allow-empty --message "Publish the notebooks"
          git push --force origin HEAD:refs/heads/published-notebooks
      - uses: actions/upload-pages-artifact@v5
        with:
          path: _build/html
      - id: deploy
        uses: actions/deploy-pages@v5
