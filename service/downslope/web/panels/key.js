// Entering an API key.

import { hasKey, setKey } from "../client/http.js";
import { byId } from "../dom.js";
import { clearErrors, showAt } from "./errors.js";

export function setUpKey(retry) {
  const [form, toggle, input] = [byId("key-form"), byId("key-toggle"), byId("key")];

  function reveal(open) {
    const opening = open && form.hidden;
    form.hidden = !open;
    toggle.setAttribute("aria-expanded", open);
    if (opening) input.focus();
  }

  function complain(message) {
    reveal(true);
    clearErrors("key");
    showAt("key", "key", message);
  }

  toggle.addEventListener("click", () => reveal(form.hidden));
  document.addEventListener("keyneeded", () =>
    complain(hasKey() ? "The service did not accept that key." : "This service needs an API key."),
  );
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const key = input.value.trim();
    if (!/^[ -~]*$/.test(key)) return complain("A key has only ASCII letters, digits and punctuation.");
    setKey(key);
    input.value = "";
    clearErrors("key");
    reveal(false);
    toggle.focus();
    retry();
  });
}
