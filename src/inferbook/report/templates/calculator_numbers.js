// Numbers as people type them and read them. The rules for reading are those of the commands, in cli/typed.py.

// Something that the reader can put right.
class Problem extends Error {}

const NUMBER = /^([+-]?(?:\d[\d,]*\.?\d*|\.\d+)(?:e[+-]?\d+)?)\s*(.*)$/;
const COMMAS_FOR_THOUSANDS = /^[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$/;
const POINT_FOR_THOUSANDS = /^[1-9]\d{0,2}\.\d{3}$/;
const [SMALLEST, LARGEST] = [1e-9, 1e15];

const significant = (value, digits = 3) => value.toLocaleString("en-US", { maximumSignificantDigits: digits });
const whole = (value) => Math.round(value).toLocaleString("en-US");
const counted = (count, noun) => `${whole(count)} ${noun}${Math.round(count) === 1 ? "" : "s"}`;
const percent = (fraction) => `${fraction < 0.01 ? significant(100 * fraction, 1) : whole(100 * fraction)}%`;
const quoted = (text) => `“${text.length > 40 ? `${text.slice(0, 40)}…` : text}”`;
const withCurrency = (digits, currency) => (/\p{L}$/u.test(currency) ? `${currency} ` : currency) + digits;

function money(amount, currency) {
  if (amount >= 100 || amount === 0) return withCurrency(whole(amount), currency);
  return withCurrency(amount < 0.1 ? significant(amount, 2) : amount.toFixed(2), currency);
}

// Returns the number in a text, times the factor of its unit. `small` is for what is never in the thousands.
function parseNumber(typed, { example, units = {}, zero = false, integer = false, small = false, most = LARGEST }) {
  const text = typed.toLowerCase().replace(/^[\s$€£]+|[\s$€£]+$/g, "").replace(/(?<=\d)[_\s](?=\d{3}(?!\d))/g, "");
  const refusal = (cause) => new Problem(`${quoted(typed)} ${cause}`);
  const [, digits, unit] = NUMBER.exec(text) ?? [];
  if (!digits || (unit && !Object.hasOwn(units, unit))) throw refusal(`is not a number. Write it like ${example}.`);
  if (digits.includes(",") && (small || !COMMAS_FOR_THOUSANDS.test(digits))) {
    throw refusal(`has a comma that may be a decimal comma. Use a point for decimals, and write it like ${example}.`);
  }
  const factor = units[unit] ?? 1;
  if (!small && factor === 1 && POINT_FOR_THOUSANDS.test(digits)) {
    throw refusal(`is ambiguous: the point may separate thousands. Write ${digits.replace(".", "")} if it does.`);
  }
  const value = Number(digits.replaceAll(",", "")) * factor;
  if (value < 0 || (!zero && value < SMALLEST)) throw refusal(`must be ${zero ? "zero or more" : "above zero"}.`);
  if (value > most) throw refusal(`is more than ${whole(most)}.`);
  if (integer && !Number.isInteger(value)) throw refusal("must be a whole number.");
  return value;
}

// Returns a percentage as a fraction. Up to 1, a bare number could be either.
function parsePercentage(typed) {
  const value = parseNumber(typed, { example: "30%", units: { "%": 1 }, small: true, most: 100 });
  if (value <= 1 && !typed.includes("%")) {
    const readings = `${significant(100 * value, 9)}% or ${significant(value, 9)}%`;
    throw new Problem(`${quoted(typed)} is ambiguous: it may be a fraction or a percentage. Write ${readings}.`);
  }
  return value / 100;
}
