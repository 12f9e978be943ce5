// Round times, in milliseconds since 1970 and in UTC.

const [SECOND, MINUTE, HOUR, DAY] = [1e3, 6e4, 36e5, 864e5];
const STEPS = [MINUTE, 5 * MINUTE, 15 * MINUTE, 30 * MINUTE, HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR, DAY, 2 * DAY, 4 * DAY, 7 * DAY, 14 * DAY];
const MONTHS = [1, 2, 3, 6, 12, 24, 60, 120, 600, 1200, 12000, 60000];
const LAST_SECOND = Date.parse("9999-12-31T23:59:59Z");

const written = (time) => new Date(time).toISOString().replace("T", " ");

/** From `start` to `end`, at most about `most` of them, as `{ time, text }`. */
export function ticks(start, end, most) {
  const least = (end - start) / most;
  const step = STEPS.find((each) => each >= least);
  const months = MONTHS.find((each) => each * 30 * DAY >= least) ?? MONTHS.at(-1);
  const first = new Date(start);
  const from = step ? Math.floor(start / step) : Math.floor((12 * first.getUTCFullYear() + first.getUTCMonth()) / months);
  const nth = (place) => (step ? place * step : new Date(0).setUTCFullYear(0, place * months));
  const text = (time) => written(time).slice(...(step ? (time % DAY ? [11, 16] : [0, 10]) : [0, months < 12 ? 7 : 4]));
  const times = Array.from({ length: Math.ceil(most) + 2 }, (_, place) => nth(from + place));
  return times.filter((time) => time >= start && time <= end).map((time) => ({ time, text: text(time) }));
}

/** The roundest time within `slack` of `time`, as text. */
export function roundNear(time, slack) {
  const unit = [DAY, HOUR, MINUTE].find((each) => each <= 2 * slack) ?? SECOND;
  return written(Math.min(Math.round(time / unit) * unit, LAST_SECOND)).slice(0, 19);
}
