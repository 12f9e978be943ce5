// The form for a new node. Values are kept apart from the controls, of which only a page exists.

import { $, fill, name, onSubmit } from "./dom.js";
import { field } from "./fields.js";
import { count, counted, lines } from "./format.js";

const PAGE = 8;

export class Description {
  #schema;
  #values = new Map();
  #start = 0;
  #example = null;

  /** `submit(subject)` is called with the node that the form describes. */
  constructor(schema, submit) {
    this.#schema = schema;
    for (const id of ["column-filter", "columns-back", "columns-next"]) $(id).hidden = schema.length <= PAGE;
    $("paste").hidden = !schema.length;
    $("column-filter").oninput = () => this.#showFrom(0);
    $("column-filter").onkeydown = (event) => event.key !== "Enter"; // which would send the form
    $("columns-back").onclick = () => this.#showFrom(this.#start - PAGE);
    $("columns-next").onclick = () => this.#showFrom(this.#start + PAGE);
    $("clear").onclick = () => this.#replace([], []);
    $("copy").onclick = () => this.#copy();
    $("fill").onclick = () => this.#paste();
    onSubmit($("describe"), () => submit({
      id: $("new-id").value,
      features: Object.fromEntries(this.#values),
      neighbors: lines($("new-neighbors").value),
    }));
    this.#showFrom(0);
  }

  /** Let the form start from a stored node. */
  offer(id, features) {
    this.#example = { id, features };
    fill($("copy"), "Copy from ", name(id));
    $("copy").hidden = false;
  }

  #copy() {
    const { features } = this.#example;
    this.#replace(this.#schema.map((column) => [column.name, features[column.name]]));
  }

  #paste() {
    try {
      const given = JSON.parse($("pasted").value);
      this.#replace(this.#byName(given));
      fill($("describe-error"));
    } catch (error) {
      fill($("describe-error"), `The pasted features cannot be used: ${error.message}`);
    }
  }

  #byName(given) {
    if (given === null || typeof given !== "object") throw new Error("give an object or a list.");
    if (!Array.isArray(given)) return Object.entries(given);
    const wanted = this.#schema.length;
    if (given.length !== wanted) {
      throw new Error(`the list has ${counted(given.length, "value")}, for ${counted(wanted, "column")}.`);
    }
    return given.map((value, place) => [this.#schema[place].name, value]);
  }

  #replace(entries, neighbors) {
    this.#values = new Map(entries.filter(([, value]) => value != null));
    if (neighbors) $("new-neighbors").value = neighbors.join("\n");
    this.#showFrom(this.#start);
  }

  /** Pages wrap around, so neither button is ever disabled under the keyboard's focus. */
  #showFrom(start) {
    const sought = $("column-filter").value.toLowerCase();
    const found = this.#schema.filter((column) => column.name.toLowerCase().includes(sought));
    const end = Math.max(Math.ceil(found.length / PAGE), 1) * PAGE;
    this.#start = (start + end) % end;
    const page = found.slice(this.#start, this.#start + PAGE);
    const range = `${count(this.#start + 1)}–${count(this.#start + page.length)} of ${count(found.length)}. `;
    const note = () => fill($("columns-note"),
      this.#schema.length > PAGE && (found.length ? range : "No such column. "),
      `${count(this.#values.size)} filled in.`);
    const setter = (column) => (value) => {
      if (value === null) this.#values.delete(column.name);
      else this.#values.set(column.name, value);
      note();
    };
    fill($("columns"), page.map((column) => field(column, this.#values.get(column.name) ?? null, setter(column))));
    note();
  }
}
