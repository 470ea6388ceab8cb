// TO_TIMESTAMP raises an error on some text that does not fit its format, and misreads the rest. So a pattern guards it.
import { literal } from '../../sql/names.js';

/** By strftime's name: PostgreSQL's, and the text that it reads. */
const ELEMENTS: Record<string, [name: string, pattern: string]> = {
  '%Y': ['YYYY', '\\d{4}'],
  '%y': ['YY', '\\d\\d'],
  '%m': ['MM', '(0?[1-9]|1[0-2])'],
  '%b': ['Mon', '[A-Za-z]{3}'],
  '%B': ['FMMonth', '([A-Za-z]{4,}|May|MAY|may)'],
  '%d': ['DD', '[0-3]?\\d'],
  '%a': ['Dy', '[A-Za-z]{3}'],
  '%H': ['HH24', '[0-2]?\\d'],
  '%I': ['HH12', '[01]?\\d'],
  '%M': ['MI', '[0-5]\\d'],
  '%S': ['SS', '[0-5]\\d'],
  '%f': ['US', '\\d{1,6}'],
  '%p': ['AM', '[AaPp][Mm]'],
  T: ['"T"', 'T'],
};
const PATTERNS = new Map(Object.values(ELEMENTS));
const ELEMENT = new RegExp([...PATTERNS.keys(), '[.]'].join('|'), 'g');

export function dateFormat(strftime: string): string {
  return strftime.replace(/%\w|T/g, (element) => ELEMENTS[element]?.[0] ?? element);
}

function toPattern(format: string): string {
  const pattern = format.replace(ELEMENT, (element) => PATTERNS.get(element) ?? '[.]');
  // With no separator, only a leading zero shows where a number ends.
  return `^${/MMDD|HH24MI/.test(format) ? pattern.replaceAll('?', '') : pattern}$`;
}

/** A day that does not exist, such as 30 February, still raises an error. */
export function parsedTime(
  text: string,
  formats: string[],
  cased: (word: string) => string = String,
): string {
  const branches = formats.map((format) => {
    const parsed = `${cased(format.includes('HH') ? 'to_timestamp' : 'to_date')}(${text}, ${literal(format)})`;
    return `${cased('when')} ${text} ~ ${literal(toPattern(format))} ${cased('then')} ${parsed}`;
  });
  return `${cased('cast(case')} ${branches.join(' ')} ${cased('end as timestamp)')}`;
}
