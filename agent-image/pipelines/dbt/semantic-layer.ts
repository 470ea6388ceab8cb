// dbt's semantic models, metrics and saved queries: what each defines, and which expressions its results come from.
import { z } from 'zod';
import type { Node, SemanticElement } from '../graph.js';
import { type Entry, meta, withoutDescriptions } from './manifest-schema.js';

interface Element extends SemanticElement {
  /** `measure`, `dimension`, `entity`, `semantic model`, `metric` or `saved query`. */
  kind: string;
  /** Its own name, without its semantic model's. */
  word: string;
  entry: Entry;
}

const PARTS = { measures: 'measure', dimensions: 'dimension', entities: 'entity' };
const PROPERTIES: Record<string, string[]> = {
  semantic_model: ['defaults', 'primary_entity'],
  metric: ['type', 'type_params', 'filter', 'time_granularity'],
  saved_query: ['query_params', 'exports'],
};
const partsSchema = z.array(z.looseObject({ name: z.string() })).catch([]);
/** As in `{{ Dimension('order__region') }}`. */
const REFERENCE = /\b(?:TimeDimension|Dimension|Entity|Metric)\(\s*(?:name\s*=\s*)?\\?['"](\w+)/g;

/** By id, for each entry of the semantic layer. */
export function readSemanticLayer(all: Entry[]): Map<string, Partial<Node>> {
  const entries = all.filter(({ resource_type }) => resource_type in PROPERTIES);
  const defined = new Map(entries.map((entry) => [entry.unique_id, listElements(entry)]));
  const byWord = new Map<string, Element[]>();
  for (const element of [...defined.values()].flat())
    byWord.set(element.word, [...(byWord.get(element.word) ?? []), element]);
  const find = (word: unknown, ...kinds: string[]) =>
    (byWord.get(String(word)) ?? []).filter(({ kind }) => kinds.includes(kind));

  /** The elements that this one is computed from. */
  function findInputs({ kind, entry, properties }: Element): Element[] {
    const isMeasure = kind === 'measure';
    if (!isMeasure && kind !== 'metric' && kind !== 'saved query') return [];
    const parents = entry.depends_on.nodes.flatMap((id) => defined.get(id) ?? []);
    const near = isMeasure ? (defined.get(entry.unique_id) ?? []) : parents;
    const models = near.filter((each) => each.kind === 'semantic model');
    const aggregation = isMeasure ? properties : readAggregation(properties);
    const timeDimensions = models.map(
      (model) =>
        aggregation &&
        (aggregation.agg_time_dimension ?? meta.parse(model.properties.defaults).agg_time_dimension),
    );
    const conversion = meta.parse(meta.parse(properties.type_params).conversion_type_params);
    const named = new Set([
      ...timeDimensions,
      ...listStrings([
        aggregation?.non_additive_dimension,
        conversion.entity,
        conversion.constant_properties,
      ]),
    ]);
    // A measure is named by `measure`, `input_measures`, `base_measure` and the like.
    const measures = Object.entries({ ...meta.parse(properties.type_params), ...conversion })
      .filter(([key]) => /measures?$/.test(key))
      .flatMap(([, value]) => partsSchema.parse([value].flat()).map(({ name }) => name));
    const referenced = [...JSON.stringify(properties).matchAll(REFERENCE)].flatMap(([, path = '']) =>
      path.split('__'),
    );
    return [
      ...models,
      ...near.filter((each) =>
        each.kind === 'measure' ? measures.includes(each.word) : named.has(each.word),
      ),
      ...parents.filter((each) => each.kind === 'metric'),
      ...referenced.flatMap((word) => find(word, 'dimension', 'entity', 'metric')),
    ];
  }

  return new Map(
    entries.map((entry) => {
      const defines = defined.get(entry.unique_id) ?? [];
      const uses = new Set(defines);
      for (const element of uses) for (const input of findInputs(element)) uses.add(input);
      const expressions: Record<string, string[]> = {};
      for (const element of uses) {
        const [model, expression] = locateExpression(element, defined) ?? [];
        if (model && expression) (expressions[model] ??= []).push(expression);
      }
      const plain = (elements: Iterable<Element>) =>
        Array.from(elements, ({ name, properties }) => ({ name, properties }));
      const owners = [...uses].filter((each) => each.entry !== entry && each.kind !== 'metric');
      const node: Partial<Node> = {
        // A filter can read a semantic model that dbt does not list among the parents.
        parents: [...new Set([...entry.depends_on.nodes, ...owners.map((each) => each.entry.unique_id)])],
        expressions,
        semantic: { defines: plain(defines), uses: plain(uses) },
      };
      return [entry.unique_id, node];
    }),
  );
}

function listElements(entry: Entry): Element[] {
  const { resource_type, name, depends_on } = entry;
  const tidy = (properties: object) => meta.parse(withoutDescriptions(properties));
  const kind = resource_type.replace('_', ' ');
  const own = Object.fromEntries((PROPERTIES[resource_type] ?? []).map((key) => [key, entry[key]]));
  if (resource_type === 'semantic_model') own.model = depends_on.nodes.join();
  // An export's `config` says which table it writes.
  if (resource_type === 'saved_query')
    own.exports = partsSchema.parse(own.exports).map((each) => [each.name, each.config]);
  const parts = Object.entries(resource_type === 'semantic_model' ? PARTS : {}).flatMap(([key, part]) =>
    partsSchema.parse(entry[key]).map(({ name: word, create_metric: _creates, ...properties }) => ({
      name: `${part} ${word} of ${name}`,
      kind: part,
      word,
      entry,
      properties: tidy({ ...properties, expr: properties.expr ?? word }),
    })),
  );
  return [{ name: `${kind} ${name}`, kind, word: name, entry, properties: tidy(own) }, ...parts];
}

/** Since dbt 1.12, a simple metric can aggregate a column itself, with no measure. */
function readAggregation({ type_params }: Element['properties']): Record<string, unknown> | undefined {
  const { metric_aggregation_params } = meta.parse(type_params);
  return metric_aggregation_params ? meta.parse(metric_aggregation_params) : undefined;
}

/** An element's SQL, and the id of the model that it is evaluated on. */
function locateExpression({ kind, word, entry, properties }: Element, defined: Map<string, Element[]>) {
  const text = z.coerce.string();
  if (Object.values(PARTS).includes(kind)) return [entry.depends_on.nodes[0], text.parse(properties.expr)];
  if (!readAggregation(properties)) return undefined;
  const parents = entry.depends_on.nodes.flatMap((id) => defined.get(id) ?? []);
  const model = parents.find((each) => each.kind === 'semantic model');
  return [model?.entry.depends_on.nodes[0], text.parse(meta.parse(properties.type_params).expr ?? word)];
}

function listStrings(value: unknown): string[] {
  if (typeof value === 'string') return [value];
  return value && typeof value === 'object' ? Object.values(value).flatMap(listStrings) : [];
}
