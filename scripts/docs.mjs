// Generates the JSON Schemas for editors, and the tables between the markers of the reference pages.
// `npm run docs` builds first. With --check it writes nothing, and fails if a file is stale.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { format, resolveConfig } from 'prettier';
import { policyJsonSchema } from '../dist/agent-image/proof/policy-file.js';
import { COMMANDS } from '../dist/cli/commands.js';
import { table } from '../dist/lib/util/markdown.js';
import { VARIABLES } from '../dist/orchestrator/config/instructions.js';
import { jsonSchemas } from '../dist/orchestrator/config/schemas.js';
import { loadWorkflows } from '../dist/orchestrator/config/workflows.js';
import { openApiDocument } from '../dist/orchestrator/server/openapi.js';

const BLOCK = /(<!-- generated: (.+?) -->)[^]*?(<!-- end -->)/g;
/** Code spans as they are, then flags, environment variables, snake_case keys and a lone star. */
const CODE = /`[^`]+`|(?<![\w"'./=-])(--[a-z-]+|\$?[A-Z]+_[A-Z_]+|[a-z]+_[a-z_]+|\*)(?![\w/=]|\.\w)/g;

const root = join(import.meta.dirname, '..');
const read = (file) => readFileSync(join(root, file), 'utf8');
const code = (value) => `\`${typeof value === 'string' ? value : JSON.stringify(value)}\``;
const markCode = (text = '') => text.replace(CODE, (match, name) => (name ? code(name) : match));
const capitalise = (text) => text.replace(/^(?!dbt|midwatch)[a-z]/, (letter) => letter.toUpperCase());
const sentences = (...parts) =>
  parts
    .filter(Boolean)
    .map((part) => part.replace(/\.?$/, '.'))
    .join(' ');

/** The values that the description does not already name. */
function describeChoices(choices = [], description = '') {
  const isNamed = choices.every((choice) => new RegExp(`\\b${choice}\\b`).test(description));
  return !isNamed && `${choices.length > 1 ? 'One of ' : 'Must be '}${choices.map(code).join(', ')}`;
}

function listSubcommands(command, name) {
  if (command.commands.length === 0) return [{ name, command }];
  return command.commands.flatMap((child) => listSubcommands(child, `${name} ${child.name()}`));
}

const argumentUsage = (argument) => (argument.required ? argument.name() : `[${argument.name()}]`);

/** The cells of a commander option or argument. */
function describeOption(option) {
  const [, text, fallback] = /^(.*?)(?: \(default: (.*)\))?$/.exec(option.description);
  const value = option.defaultValue ?? (option.envVar && `$${option.envVar}`);
  const hasValue = ['string', 'number'].includes(typeof value);
  return [
    code(option.flags?.replace(/[<>]/g, '') ?? argumentUsage(option)),
    option.mandatory ? 'Required' : hasValue ? code(value) : markCode(fallback),
    sentences(capitalise(markCode(text)), describeChoices(option.argChoices, text)),
  ];
}

/** An option that several commands have is listed once. */
async function buildCommandBlocks() {
  const loading = Object.entries(COMMANDS).map(async ([name, { summary, load }]) =>
    listSubcommands((await load()).description(summary), name),
  );
  const commands = (await Promise.all(loading)).flat();
  const options = new Map();
  for (const { name, command } of commands)
    for (const cells of [...command.registeredArguments, ...command.options].map(describeOption))
      options.set(String(cells), { cells, names: [...(options.get(String(cells))?.names ?? []), name] });

  const blocks = {};
  const overview = commands.map(({ name, command }) => {
    const usage = code(['midwatch', name, ...command.registeredArguments.map(argumentUsage)].join(' '));
    const own = [...options.values()].flatMap(({ cells, names }) => (String(names) === name ? [cells] : []));
    if (own.length > 0) blocks[name] = table(['Option', 'Default', 'Meaning'], own);
    const link = own.length > 0 ? `[${usage}](#${name.replace(' ', '-')})` : usage;
    return [link, sentences(capitalise(command.description()))];
  });
  const shared = [...options.values()]
    .filter(({ names }) => names.length > 1)
    .map(({ cells: [usage, ...rest], names }) => [usage, names.map(code).join(', '), ...rest]);
  return {
    ...blocks,
    commands: table(['Command', 'Does'], overview),
    'shared options': table(['Option', 'Commands', 'Default', 'Meaning'], shared),
  };
}

/** The object that a schema holds: itself, a list's item, a map's value or one side of a union. */
function findObject(schema) {
  return [schema, schema.items, schema.additionalProperties, ...(schema.anyOf ?? [])].find(
    (each) => each?.properties,
  );
}

function describeLimit({ maximum }) {
  return maximum < Number.MAX_SAFE_INTEGER && `At most ${maximum.toLocaleString('en-US')}`;
}

/** One row for each key, nested ones included, except under the keys in `skipped`. */
function listKeys(schema, skipped = [], prefix = '') {
  const { properties = {}, required = [] } = findObject(schema) ?? {};
  return Object.entries(properties).flatMap(([name, child]) => {
    if (name === '$schema' || skipped.includes(name)) return [];
    const nested = listKeys(child, [], `${prefix}${name}.`);
    if (nested.length > 0 && !child.description) return nested;
    const value = child.default ?? schema.default?.[name];
    const hasValue = value !== undefined && nested.length === 0 && !/^`(\[\]|\{\})`$/.test(code(value));
    const choices = child.enum ?? (child.const === undefined ? [] : [child.const]);
    const row = [
      code(prefix + name),
      required.includes(name) ? 'Required' : hasValue ? code(value) : '',
      sentences(
        markCode(child.description),
        describeChoices(choices, child.description),
        describeLimit(child),
      ),
    ];
    return [row, ...nested];
  });
}

const keyTable = (schema, skipped) => table(['Key', 'Default', 'Meaning'], listKeys(schema, skipped));

async function buildConfigurationBlocks(schemas) {
  const [settings, workflow] = [schemas['midwatch.schema.json'], schemas['workflow.schema.json']];
  const sections = Object.keys(settings.properties).filter((key) => findObject(settings.properties[key]));
  const columns = ['kind', 'mode', 'model', 'max_turns', 'timeout_minutes', 'max_cost_usd', 'schedule'];
  const shipped = (await loadWorkflows(undefined)).map((each) => [
    code(each.name),
    ...columns.map((key) => String(each[key] ?? '')),
  ]);
  return {
    'midwatch.json': keyTable(settings, sections),
    ...Object.fromEntries(sections.map((key) => [key, keyTable(settings.properties[key])])),
    workflows: keyTable(workflow, ['next']),
    next: keyTable(workflow.properties.next),
    'shipped workflows': table(['Workflow', ...columns.map(code)], shipped),
    variables: `Variables: ${VARIABLES.map((name) => code(`\${${name}}`)).join(', ')}.`,
  };
}

function describeQuery(parameters = []) {
  const names = parameters
    .filter((parameter) => parameter.in === 'query')
    .map(({ name, schema: { default: value, maximum } }) => {
      const notes = [value !== undefined && `default ${code(value)}`, maximum && `at most ${maximum}`].filter(
        Boolean,
      );
      return notes.length > 0 ? `${code(name)} (${notes.join(', ')})` : code(name);
    });
  return names.length > 0 && `Query: ${names.join(', ')}`;
}

/** Paths that are aliases of one operation share a row. */
async function buildHttpBlocks() {
  const { paths, security: defaultSecurity } = await openApiDocument();
  const operations = new Map();
  for (const [path, methods] of Object.entries(paths))
    for (const [method, operation] of Object.entries(methods)) {
      const { summary, description, parameters, security = defaultSecurity } = operation;
      const text = sentences(markCode(summary), markCode(description), describeQuery(parameters));
      const aliases = [operations.get(text)?.[0], code(`${method.toUpperCase()} ${path}`)];
      operations.set(text, [
        aliases.filter(Boolean).join(', '),
        security.length === 0
          ? 'None'
          : security[0].token
            ? 'Token'
            : security[0].job
              ? "Job's token"
              : 'Signature',
        text,
      ]);
    }
  const routes = [...operations.values()];
  const { schema } = paths['/v1/workflows/{name}/runs'].post.requestBody.content['application/json'];
  return { routes: table(['Route', 'Authentication', 'Does'], routes), parameters: keyTable(schema) };
}

/** A block with no marker is an error, so that a new command or section cannot go undocumented. */
async function fillPage(file, blocks) {
  const page = read(file);
  const marked = [...page.matchAll(BLOCK)].map(([, , name]) => name);
  const unmatched = [...marked, ...Object.keys(blocks)].find(
    (name) => !marked.includes(name) || !(name in blocks),
  );
  if (unmatched) throw new Error(`${file}: add or remove <!-- generated: ${unmatched} --> and <!-- end -->.`);
  const filled = page.replace(BLOCK, (_, start, name, end) => [start, blocks[name], end].join('\n\n'));
  return [file, await format(filled, { ...(await resolveConfig(join(root, file))), parser: 'markdown' })];
}

const schemas = { ...jsonSchemas(), 'policy.schema.json': policyJsonSchema() };
const stale = [
  ...Object.entries(schemas).map(([name, schema]) => [
    `workflows/schemas/${name}`,
    `${JSON.stringify(schema, null, 2)}\n`,
  ]),
  await fillPage('docs/commands.md', await buildCommandBlocks()),
  await fillPage('docs/configuration.md', await buildConfigurationBlocks(schemas)),
  await fillPage('docs/http.md', await buildHttpBlocks()),
].filter(([file, text]) => read(file) !== text);

if (!process.argv.includes('--check'))
  for (const [file, text] of stale) writeFileSync(join(root, file), text);
else if (stale.length > 0) {
  console.error(`Stale: ${stale.map(([file]) => file).join(', ')}. Run \`npm run docs\`.`);
  process.exitCode = 1;
}
