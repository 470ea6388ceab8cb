// How Snowflake reads names and text. An unquoted name is stored in upper case, and a backslash escapes.

const PART = String.raw`(?:"(?:[^"]|"")+"|[A-Za-z_][\w$]*)`;

export function literal(text: string): string {
  return `'${text.replaceAll('\\', '\\\\').replaceAll("'", "''")}'`;
}

/** The quoted, qualified name of these stored names. */
export function exactName(...parts: string[]): string {
  return parts.map((part) => `"${part.replaceAll('"', '""')}"`).join('.');
}

/** The stored names in a qualified name. `undefined` when it is not valid. */
export function parseQualifiedName(name: string): string[] | undefined {
  if (!new RegExp(String.raw`^\s*${PART}(?:\s*\.\s*${PART})*\s*$`).test(name)) return undefined;
  return Array.from(name.matchAll(new RegExp(PART, 'g')), ([part]) => storedName(part));
}

export function storedName(part: string): string {
  return part.startsWith('"') ? part.slice(1, -1).replaceAll('""', '"') : part.toUpperCase();
}
