import { UsageError } from '../../lib/util/errors.js';
import { buildUsageError } from '../../lib/util/problems.js';
import { clip, didYouMean } from '../../lib/util/text.js';
import { readText } from './text-file.js';

export const VARIABLES = [
  'pipeline_id',
  'pipeline_path',
  'owner',
  'workflow',
  'max_turns',
  'timeout_minutes',
] as const;

/** `$${`, which gives a literal `${`; or `${name}`, closed or not. */
const PLACEHOLDER = /\$\$\{|\$\{([^}\n]*)(\}?)/g;

export async function readTemplate(file: string): Promise<string> {
  const text = await readText(file);
  if (!text.trim()) throw new UsageError(`${file}: is empty. Write the instructions, or remove the file.`);
  const problems = [...text.matchAll(PLACEHOLDER)].flatMap(({ 1: name, 2: closed, index: offset }) => {
    if (name === undefined || (closed && findVariable(name))) return [];
    if (!closed) return [{ offset, message: '${ is not closed. Add }, or write $${ for a literal ${.' }];
    const advice =
      didYouMean(name.trim(), VARIABLES) ||
      ` Use one of ${VARIABLES.join(', ')}, or write $\${ for a literal \${.`;
    return [{ offset, message: `\${${clip(name, 60)}} is not a known variable.${advice}` }];
  });
  if (problems.length > 0) throw buildUsageError(file, text, problems);
  return text.trim();
}

/** One pass, so that a value which looks like a variable stays as it is. */
export function fillTemplate(
  template: string,
  values: Record<(typeof VARIABLES)[number], string | number>,
): string {
  return template.replace(PLACEHOLDER, (_match, name: string | undefined) => {
    const variable = findVariable(name ?? '');
    return variable ? String(values[variable]) : '${';
  });
}

function findVariable(name: string) {
  return VARIABLES.find((variable) => variable === name.trim().toLowerCase());
}
