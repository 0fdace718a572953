// Open a figure at its full size in a dialog that scrolls.
"use strict";
{
  function openFigure(image) {
    const dialog = Object.assign(document.createElement("dialog"), { className: "figure-dialog" });
    const closeButton = Object.assign(document.createElement("button"), {
      textContent: localize("Close", "关闭"),
    });
    dialog.append(closeButton, Object.assign(new Image(), { src: image.src, alt: image.alt }));
    dialog.addEventListener("click", () => dialog.close());
    dialog.addEventListener("close", () => dialog.remove());
    document.body.append(dialog);
    dialog.showModal();
  }

  document.addEventListener("DOMContentLoaded", () => {
    for (const image of document.querySelectorAll(".bd-article img:not(.film img, a img)")) {
      const button = Object.assign(document.createElement("button"), {
        className: "figure-button",
        title: localize("Open at full size", "查看原图"),
      });
      button.addEventListener("click", () => openFigure(image));
      image.replaceWith(button);
      button.append(image);
    }
  });
}
