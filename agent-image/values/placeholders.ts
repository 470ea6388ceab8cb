import { literal } from '../sql/names.js';

/** Ways of writing "there is no value". Anything else that fails to parse may be a real value, garbled. */
const WORDS = `n/a, na, n.a., n.a, #n/a, <na>, null, (null), <null>, \\n, none, (none), nil, nan, nat, unknown, (unknown),
  unk, undefined, missing, empty, (empty), blank, (blank), tbd, tba, tbc, pending, no data, not available,
  not applicable, not set, not known, not provided, not recorded, not measured, not given, unavailable`;

/** SQL that is true when this text is a placeholder. */
export function isPlaceholder(text: string): string {
  const words = WORDS.split(/,\s*/).map(literal).join(', ');
  const marks = `trim(${text}, ' -–—_.?*') = ''`;
  return `(${marks} or lower(trim(${text})) in (${words}) or trim(${text}) like '0000-00-00%')`;
}
