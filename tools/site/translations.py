"""Translate the theme's controls on Chinese pages. Sphinx itself has one language per build."""

import gettext
from functools import cache
from pathlib import Path
from typing import Any

from bs4 import BeautifulSoup
from sphinx.application import Sphinx

from .assets import get_package_directory
from .languages import get_language

LABEL_ATTRIBUTES = ("title", "aria-label", "data-bs-title", "placeholder")
# Messages that the themes' catalogs lack, or translate into Taiwanese usage.
CHINESE_MESSAGES = {
    "Back to top": "回到顶部",
    "By {author}": "作者：{author}",
    "Chapters": "章节",
    "Color mode": "颜色模式",
    "Download this page": "下载本页",
    "Launch interactive content": "在线运行本章",
    "Launch on Colab": "在 Colab 中打开",
    "Link to this definition": "链接到此定义",
    "Link to this heading": "链接到此标题",
    "Page": "本页目录",
    "Print to PDF": "打印为 PDF",
    "Search needs JavaScript.": "搜索需要启用 JavaScript。",
    "Search this book...": "搜索本书…",
    "System Settings": "跟随系统",
    "The PINNs in JAX authors": "《JAX 物理信息神经网络》编写组",
    "Toggle primary sidebar": "显示或隐藏章节列表",
    "Toggle secondary sidebar": "显示或隐藏本页目录",
    "next": "下一页",
    "previous": "上一页",
    "© Copyright {year}.": "© {year} 版权所有",
}


@cache
def _load_catalog() -> gettext.NullTranslations:
    theme_directory = get_package_directory("sphinx_book_theme") / "theme/sphinx_book_theme"
    catalog = gettext.translation("booktheme", theme_directory / "static/locales", ["zh_CN"])
    for package, locale in (("pydata_sphinx_theme", "zh"), ("sphinx", "zh_CN")):
        locale_directory = get_package_directory(package) / "locale"
        catalog.add_fallback(gettext.translation("sphinx", locale_directory, [locale]))
    return catalog


def translate_message(message: str) -> str:
    """Return the Chinese translation of `message`, or `message` if there is none."""
    return CHINESE_MESSAGES.get(message) or _load_catalog().gettext(message)


def add_translation_context(
    app: Sphinx, docname: str, template: str, context: dict[str, Any], doctree: Any
) -> None:
    """Make the templates of a Chinese page translate with `translate_message`."""
    if get_language(docname) == "zh":
        context.update(dict.fromkeys(("_", "gettext", "translate"), translate_message))


def translate_label_attributes(app: Sphinx) -> None:
    """Translate the tooltips and accessible names that are written without a template function."""
    for path in Path(app.outdir).glob("chapters/zh/*.html"):
        page = BeautifulSoup(path.read_text("utf8"), "html.parser")
        for attribute in LABEL_ATTRIBUTES:
            for element in page.select(f'[{attribute}]:not([{attribute}=""])'):
                element[attribute] = translate_message(str(element[attribute]))
        path.write_text(str(page), "utf8")
