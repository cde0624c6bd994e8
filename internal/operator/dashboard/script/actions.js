// Running what an operator asks for. An action's subject and name are the key of its state: whether it is busy, and its last error.

const actions = new Map();
const actionOf = (subject, name) => actions.get(`${subject} ${name}`) ?? {};

let toast = "";
let toastTimer;

function say(text) {
  toast = text;
  clearTimeout(toastTimer);
  if (text) toastTimer = setTimeout(() => say(""), 8000);
  redraw();
}

// confirmation is what the dialog is asking the operator to confirm, or undefined while the dialog is closed.
let confirmation;

// ask resolves to the reason that was given, or to undefined if the operator has cancelled.
function ask(about) {
  return new Promise((resolve) => {
    confirmation = { ...about, resolve, askedAt: performance.now() };
    draw();
    const dialog = document.querySelector("dialog");
    dialog.returnValue = "";
    dialog.showModal();
  });
}

function dialogView() {
  function onclose({ target }) {
    confirmation.resolve(target.returnValue === "yes" ? (target.querySelector("input")?.value ?? "") : undefined);
    confirmation = undefined;
    redraw();
  }
  return h("dialog", { "aria-labelledby": "question", onclose }, confirmation && h("form.fields", { method: "dialog" },
    h("h2", { id: "question" }, confirmation.title),
    h("p", {}, confirmation.text),
    !confirmation.unaudited && field("Reason, for the audit trail (optional)", h("input", { maxlength: 500, autocomplete: "off" })),
    h("div.line", {},
      h("button.danger", { value: "yes" }, confirmation.label),
      h("button", { type: "button", autofocus: true, onclick: ({ target }) => target.closest("dialog").close() }, "Cancel"))));
}

// perform runs an action, unless it is running already. run gets the reason, and resolves to what to tell the operator.
async function perform({ subject, name, label, isForm, confirm, run }) {
  const key = `${subject} ${name}`;
  if (actions.get(key)?.busy || confirmation) return;
  const reason = confirm ? await ask({ label, ...confirm }) : "";
  if (reason === undefined) return;
  actions.set(key, { subject, label, busy: true });
  redraw();
  const { message, error } = await run(reason).then((message) => ({ message }), (error) => ({ error }));
  await reloadAll();
  actions.set(key, { subject, label, isForm, error });
  unfreezeLists();
  say(error ? `${label} has failed: ${error.message}` : (message ?? ""));
}

// busyAttributes keep a button focusable while its action runs, which the attribute disabled would not.
const busyAttributes = (subject, name) => ({ "aria-disabled": actionOf(subject, name).busy && "true" });

// actionButton shows text, which defaults to the action's label. Screen readers get the label, which names the subject even where a short text does not.
function actionButton(action, { text = action.label, kind = "", attributes = {} } = {}) {
  const ariaLabel = text === action.label ? undefined : action.label;
  return h(`button${kind}`, { key: action.name, "aria-label": ariaLabel, onclick: () => perform(action), ...busyAttributes(action.subject, action.name), ...attributes }, text);
}

// actionErrors shows the failures of one subject's actions.
function actionErrors(subject) {
  const dismiss = (key) => () => {
    actions.delete(key);
    redraw();
  };
  return [...actions].filter(([, a]) => a.subject === subject && a.error).map(([key, { label, error }]) =>
    h("div.alert.unhealthy.heading", { key },
      h("span", {}, h("strong", {}, `${label} has failed: `), visible(error.message)),
      h("button.quiet", { type: "button", onclick: dismiss(key) }, "Dismiss")));
}

// actionForm returns a form that runs an action. run gets the form's values, and the visit (see route.js) in which the form was sent.
function actionForm({ subject, name, label, confirm, run }, ...fields) {
  async function onsubmit(event) {
    event.preventDefault();
    const form = event.target;
    const values = Object.fromEntries(new FormData(form));
    await perform({ subject, name, label, isForm: true, confirm: confirm?.(values), run: () => run(values, visit) });
    const { error } = actionOf(subject, name);
    if (!error && form.elements.reason) form.elements.reason.value = ""; // the next change needs its own reason
    form.elements.namedItem(error?.field ?? "")?.focus();
  }
  const { error } = actionOf(subject, name);
  return h("form.card.fields", { key: subject, onsubmit }, fields, error && h("p.alert.unhealthy", {}, visible(error.message)), h("div.line", {}, h("button.primary", busyAttributes(subject, name), label)));
}

function forgetFormErrors() {
  for (const [key, { isForm }] of actions) if (isForm) actions.delete(key);
}

// mistake is an error about one field of a form.
const mistake = (field, message) => Object.assign(new Error(message), { field });
