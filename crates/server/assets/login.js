// Passkeys. A button with `data-passkey` names where to get a challenge, and its form is sent
// once the browser has answered that.

/** What the browser's own errors mean to a person. */
const PROBLEMS = new Map([
  ["NotAllowedError", "No passkey was used. Try again."],
  ["TypeError", "Sayso cannot be reached. Check your connection, and try again."],
  ["SyntaxError", "Sayso cannot be reached. Try again in a moment."],
  ["InvalidStateError", "This device already has a passkey for your account."],
  ["SecurityError", "This browser does not allow passkeys at this address."],
]);

/**
 * @param {HTMLFormElement} form
 * @param {string} name
 * @param {string} value
 */
function fill(form, name, value) {
  const field = form.elements.namedItem(name);
  if (field instanceof HTMLInputElement) {
    field.value = value;
  }
}

/**
 * @param {HTMLFormElement} form
 * @param {string} url
 */
async function answerChallenge(form, url) {
  if (!window.PublicKeyCredential?.parseRequestOptionsFromJSON) {
    throw new Error("This browser cannot use passkeys here. Update it, or use another.");
  }
  // Not `FormData`, whose event would tell live.js that the page is being left.
  const fields = [...form.querySelectorAll("input")];
  const body = new URLSearchParams(fields.map(({ name, value }) => [name, value]));
  const response = await fetch(url, { method: "POST", body });
  const { ceremony, publicKey, error_description: problem } = await response.json();
  if (!response.ok) {
    throw new Error(problem);
  }
  const credential = await (publicKey.user
    ? navigator.credentials.create({
        publicKey: PublicKeyCredential.parseCreationOptionsFromJSON(publicKey),
      })
    : navigator.credentials.get({
        publicKey: PublicKeyCredential.parseRequestOptionsFromJSON(publicKey),
      }));
  fill(form, "ceremony", ceremony);
  fill(form, "credential", JSON.stringify(credential));
}

/**
 * @param {HTMLFormElement} form
 * @param {unknown} error
 */
function report(form, error) {
  const place = form.querySelector("[data-passkey-problem]");
  if (place instanceof HTMLElement && error instanceof Error) {
    place.textContent = PROBLEMS.get(error.name) ?? error.message;
    place.hidden = false;
  }
}

for (const form of document.forms) {
  fill(form, "time_zone", Intl.DateTimeFormat().resolvedOptions().timeZone);
  let isAnswered = false;
  form.addEventListener("submit", async (event) => {
    const button = event.submitter;
    if (!button?.dataset.passkey || isAnswered) {
      return;
    }
    event.preventDefault();
    if (button.ariaBusy) {
      return;
    }
    button.ariaBusy = "true";
    try {
      await answerChallenge(form, button.dataset.passkey);
      isAnswered = true;
      form.requestSubmit(button);
    } catch (error) {
      report(form, error);
    } finally {
      [isAnswered, button.ariaBusy] = [false, null];
    }
  });
}
