// Entering and forgetting an API key.

import { checkKey, hasKey, setKey } from "../client/http.js";
import { byId } from "../dom.js";
import { clearErrors, showAt } from "./errors.js";

const REFUSED = "The service did not accept that key.";

export function setUpKey(retry) {
  const [form, toggle, input] = [byId("key-form"), byId("key-toggle"), byId("key")];

  function reveal(open) {
    const opening = open && form.hidden;
    form.hidden = !open;
    byId("forget-key").hidden = !hasKey();
    toggle.setAttribute("aria-expanded", open);
    if (opening) input.focus();
  }

  function complain(message) {
    reveal(true);
    clearErrors("key");
    showAt("key", "key", message);
  }

  toggle.addEventListener("click", () => reveal(form.hidden));
  byId("forget-key").addEventListener("click", () => setKey(""));
  document.addEventListener("keyneeded", () =>
    complain(hasKey() ? REFUSED : "This service needs an API key."),
  );
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const key = input.value.trim();
    if (!/^[ -~]*$/.test(key)) {
      return complain("A key has only ASCII letters, digits and punctuation.");
    }
    input.value = "";
    try {
      const keyed = await checkKey(key);
      if (!keyed) return complain("This service has no API keys, so it needs none.");
      if (!setKey(key)) return;
    } catch (problem) {
      return complain(problem.status === 401 ? REFUSED : problem.message);
    }
    clearErrors("key");
    reveal(false);
    toggle.focus();
    retry();
  });
}
