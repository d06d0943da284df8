// Numbers as people read them.

export const rounded = (value, digits) => Number(value.toPrecision(digits));

export function number(value, digits = 4) {
  if (value == null) return "–";
  const short = rounded(value, digits);
  const plain = short === 0 || (Math.abs(short) >= 1e-4 && Math.abs(short) < 1e7);
  return (plain ? String(short) : short.toExponential().replace("+", "")).replaceAll("-", "−");
}

/** Replaces the minus sign that `number` prints with the hyphen that `Number` reads. */
export const withHyphens = (text) => text.replaceAll("−", "-");

/** Reads numbers that are divided by commas or spaces. What is no number becomes NaN. */
export const parseNumbers = (text) =>
  withHyphens(text)
    .split(/[\s,]+/)
    .filter(Boolean)
    .map(Number);

export const count = (value) => value.toLocaleString("en-US");

export const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

export const shortened = (text, length) => {
  const characters = [...text];
  return characters.length > length ? `${characters.slice(0, length - 1).join("")}…` : text;
};

export const capitalized = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** A field of the API as words. */
export const spaced = (name) => name.replaceAll("_", " ");
