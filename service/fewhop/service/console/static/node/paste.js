// Reads pasted JSON into the form's columns. What no control could show as it is gets refused.

import { counted, quoted } from "../base/format.js";

const LISTS = ["vector", "set"];

/** As `[column, value]` pairs. */
export function pastedFeatures(text, schema) {
  const columns = new Map(schema.map((column) => [column.name, column]));
  return byName(parsed(text), schema).map(([name, value]) => {
    if (!columns.has(name)) throw new Error(`There is no column ${quoted(name)}. Correct it, or leave it out.`);
    return [name, showable(columns.get(name), value)];
  });
}

function parsed(text) {
  try {
    return JSON.parse(text);
  } catch (error) {
    throw new Error(`That is not JSON. ${error.message}`);
  }
}

function byName(given, schema) {
  if (given === null || typeof given !== "object") throw new Error("Give an object or a list.");
  if (!Array.isArray(given)) return Object.entries(given);
  if (given.length !== schema.length) {
    throw new Error(`The list has ${counted(given.length, "value")}, for ${counted(schema.length, "column")}.`);
  }
  return given.map((value, place) => [schema[place].name, value]);
}

function showable({ name, kind }, value) {
  if (value === null || value === "") return null;
  const several = LISTS.includes(kind);
  if (several !== Array.isArray(value)) throw new Error(`Column ${quoted(name)} takes ${several ? "a list" : "one value"}.`);
  const part = (each) => {
    // JSON would send an infinite number as null, and a control shows 3 and "3" alike.
    const fits = typeof each === "number" ? Number.isFinite(each) : each === null || typeof each !== "object";
    const numeric = kind === "number" || kind === "vector";
    if (!fits || (numeric && each !== null && typeof each !== "number")) {
      throw new Error(`Column ${quoted(name)} is a ${kind}, and cannot hold ${fits ? JSON.stringify(each) : "that value"}.`);
    }
    return typeof each === "string" ? each.trim() : each;
  };
  return several ? value.map(part) : part(value);
}
