// The training slider that tools/site/slider.py inserts.
"use strict";
{
  function showSelectedFrame(slider) {
    const container = slider.closest(".film");
    const step = JSON.parse(container.dataset.steps)[slider.value];
    container.style.setProperty("--frame", `${(100 * slider.value) / slider.max}%`);
    container.querySelector("output").textContent = step.toLocaleString("en");
    slider.setAttribute("aria-valuetext", step);
  }

  document.addEventListener("input", ({ target }) => {
    if (target.matches(".film input")) showSelectedFrame(target);
  });

  // After Back, the browser restores the slider's value without an `input` event. Some browsers do
  // so only after `pageshow` has been dispatched.
  addEventListener("pageshow", () => {
    setTimeout(() => document.querySelectorAll(".film input").forEach(showSelectedFrame));
  });
}
