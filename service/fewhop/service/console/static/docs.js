// Swagger UI, with the console's key.

import * as api from "./base/api.js";
import { $, fill } from "./base/dom.js";
import { key } from "./base/key.js";

try {
  const spec = { ...(await api.openapi()), servers: [{ url: new URL(".", location).href.slice(0, -1) }] };
  document.documentElement.classList.toggle("dark-mode", matchMedia("(prefers-color-scheme: dark)").matches);
  const ui = SwaggerUIBundle({ spec, domNode: $("swagger"), deepLinking: true, onComplete: () => key && ui.preauthorizeApiKey("key", key) });
} catch (error) {
  fill($("page-error"), error.message);
}
