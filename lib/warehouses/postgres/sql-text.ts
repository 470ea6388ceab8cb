/** PostgreSQL cuts a longer name short. */
export const MAX_NAME_BYTES = 63;

/** Code as a string, with a tag that the code does not hold. */
export function dollarQuote(code: string): string {
  let tag = '$$';
  while (code.includes(tag)) tag = `$_${tag.slice(1)}`;
  return `${tag} ${code} ${tag}`;
}
