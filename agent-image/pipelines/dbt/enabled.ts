import { type Entry, meta } from './manifest-schema.js';

/** The argument of `config()`, up to the next named argument or the end of the tag. */
const ENABLED_ARGUMENT = /\bconfig\s*\((?:(?!\}\})[^])*?\benabled\s*=([^]*?)(?:,\s*\w+\s*=(?!=)|\}\})/;
/** A variable that is compared with something is a setting, and not a switch. */
const VARIABLE = /\bvar\(\s*['"](\w+)['"][^()]*\)(?!\s*[=!]=)/g;
/** Such as `fivetran_utils.enabled_vars(['using_coupons'])`. */
const VARIABLE_LIST = /_vars\w*\(\s*(?:vars\s*=\s*)?\[([^\]]*)\]/g;

/** The variables that switch a model or a source on and off, whether it is configured in its file or in YAML. */
export function findEnablingVariables({ raw_code = '', unrendered_config }: Entry): string[] | undefined {
  const inYaml = meta.parse(unrendered_config).enabled;
  const setting = ENABLED_ARGUMENT.exec(raw_code)?.[1] ?? (typeof inYaml === 'string' ? inYaml : '');
  const names = [...setting.matchAll(VARIABLE), ...setting.matchAll(VARIABLE_LIST)].flatMap(
    ([, found = '']) => found.match(/\w+/g) ?? [],
  );
  return names.length > 0 ? [...new Set(names)] : undefined;
}
