// The keys are the page's, unless a control that was reached with the keyboard has a use for them.

function listenToKeys(actions) {
  let pointedAt = null; // A control that has the focus only because it was clicked.
  let isKeyDown = false;

  function belongsToControl({ target, key }) {
    if (target.matches("input[type=search]")) return !["ArrowUp", "ArrowDown"].includes(key);
    if (target === pointedAt || key === "Escape") return false;
    return target.matches(key === " " ? "button, input, select, summary" : "select");
  }

  document.addEventListener("pointerdown", ({ target }) => {
    pointedAt = target.closest("button, input, select, summary") ?? target.closest("label")?.control;
  });
  document.addEventListener("focusin", ({ target }) => {
    if (target !== pointedAt) pointedAt = null;
  });
  document.addEventListener("change", ({ target }) => {
    if (target.matches("select") && !isKeyDown) target.blur();
  });
  document.addEventListener("keyup", () => (isKeyDown = false));
  document.addEventListener("keydown", (event) => {
    isKeyDown = true;
    if (event.key === "Tab") pointedAt = null;
    const action = actions[event.key];
    if (!action || event.altKey || event.ctrlKey || event.metaKey || belongsToControl(event)) return;
    event.preventDefault();
    document.activeElement?.blur(); // Or the next key would act on what is no longer shown.
    action();
  });
}
