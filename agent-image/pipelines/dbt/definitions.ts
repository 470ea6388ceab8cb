// What a dbt project defines besides the nodes that it builds: macros, disabled nodes and analyses.
import { posix } from 'node:path';
import type { Definition } from '../pipeline.js';
import type { Entry, Manifest } from './manifest-schema.js';

type Macro = Manifest['macros'][string] & { id: string };

/** dbt finds these by name, whether or not it has a macro of its own to replace. */
const CALLED_BY_NAME =
  /^(materialization_|generate_\w+_name$|get_incremental_\w+_sql$|snapshot_\w+_strategy$|(ref|source|config)$)/;

/** The macros of the project and of its packages. dbt adds its own to a node only once it has run it. */
export class Macros {
  readonly own = new Map<string, Macro>();
  private readonly builtInNames = new Set<string>();
  private readonly byText = new Map<string, Macro[]>();

  constructor(private readonly manifest: Manifest) {
    const builtIn = ['dbt', `dbt_${manifest.metadata.adapter_type}`];
    for (const [id, macro] of Object.entries(manifest.macros)) {
      if (builtIn.includes(id.split('.')[1] ?? '')) this.builtInNames.add(withoutAdapter(macro.name));
      else this.own.set(id, { ...macro, id });
    }
  }

  /** Directly or not. */
  calledBy({ depends_on }: Entry): Macro[] {
    return this.reach(depends_on.macros);
  }

  /** Those that a template names, and all that they call. */
  namedIn(template: string): Macro[] {
    const known = this.byText.get(template);
    if (known) return known;
    const words = new Set(template.match(/\w+/g));
    const named = this.reach(
      [...this.own.values()].filter(({ name }) => words.has(name)).map(({ id }) => id),
    );
    this.byText.set(template, named);
    return named;
  }

  /** The ids of those that dbt may call with no node naming them, and of all that they call. */
  calledByDbt(): Set<string> {
    const { project_name } = this.manifest.metadata;
    const roots = [...this.own.values()].filter(
      ({ name, package_name }) =>
        CALLED_BY_NAME.test(name) ||
        (package_name === project_name && this.builtInNames.has(withoutAdapter(name))),
    );
    return new Set(this.reach(roots.map(({ id }) => id)).map(({ id }) => id));
  }

  private reach(ids: string[]): Macro[] {
    const used = new Set(ids);
    for (const id of used)
      for (const inner of this.manifest.macros[id]?.depends_on.macros ?? []) used.add(inner);
    return [...used].sort().flatMap((id) => this.own.get(id) ?? []);
  }
}

function withoutAdapter(name: string): string {
  return name.replace(/^[a-z]+__/, '');
}

/** `others` are the enabled entries that are no node. `path` is the project's folder in the repository. */
export function listDefinitions(
  manifest: Manifest,
  macros: Macros,
  enabled: Entry[],
  others: Entry[],
  path: string,
): Definition[] {
  const locate = ({ name, package_name, original_file_path }: Entry | Macro) => ({
    name,
    file: package_name === manifest.metadata.project_name ? posix.join(path, original_file_path) : undefined,
  });
  const callers = new Map([...macros.own.keys()].map((id): [string, string[]] => [id, []]));
  for (const entry of enabled.filter((each) => !others.includes(each)))
    for (const { id } of macros.calledBy(entry)) callers.get(id)?.push(entry.unique_id);
  const calledByDbt = macros.calledByDbt();

  const describe = (entry: Entry, kind: string): Definition => {
    const { unique_id, raw_code, checksum, config, original_file_path } = entry;
    const { meta: _meta, tags: _tags, docs: _docs, ...settings } = config;
    const code = `${raw_code || JSON.stringify(checksum ?? '')}\n${JSON.stringify(settings)}`;
    // Several disabled files can share a name.
    return {
      id: `${unique_id} ${posix.basename(original_file_path)}`,
      kind,
      ...locate(entry),
      code,
      callers: [],
    };
  };
  // A test is disabled with its model.
  const disabled = Object.values(manifest.disabled)
    .flat()
    .filter(({ test_metadata }) => !test_metadata);
  return [
    ...[...macros.own.values()].map((macro) => ({
      id: macro.id,
      kind: 'macro',
      ...locate(macro),
      code: macro.macro_sql,
      callers: callers.get(macro.id) ?? [],
      isCalledByDbt: calledByDbt.has(macro.id),
    })),
    ...disabled.map((entry) => describe(entry, 'disabled')),
    ...others.map((entry) => describe(entry, entry.resource_type)),
  ];
}
