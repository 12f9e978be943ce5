// The release's report page. A plain link to it could not carry the console's key.

import * as api from "./base/api.js";
import { $, fill, html } from "./base/dom.js";
import { queryOf, settle, task } from "./base/task.js";

try {
  document.querySelector("a[href='./']").search = queryOf(task);
  settle(await api.tasks());
  document.body.append(html("iframe", { title: "Report", sandbox: "", srcdoc: await api.reportPage() }));
} catch (error) {
  fill($("page-error"), error.code === "not_found" ? "This release has no report page." : error.message);
}
