import { UNKNOWN_RULE } from './find.js';
import type { SmellReport } from './findings.js';
import { RULES } from './rules/index.js';

/** SARIF 2.1.0, for code-scanning services. */
export function buildSarif({ findings, unparsed, analysed, suppressed }: SmellReport) {
  const rules = [...RULES, UNKNOWN_RULE];
  const results = findings.map(({ id, rule, file, line, reason, remedy }) => ({
    ruleId: rule,
    ruleIndex: rules.findIndex(({ name }) => name === rule),
    level: 'warning',
    message: message(`${reason} ${remedy}`),
    locations: [{ physicalLocation: { artifactLocation: artifact(file), region: { startLine: line } } }],
    partialFingerprints: { 'midwatchFinding/v1': id },
  }));
  const toolExecutionNotifications = unparsed.map(({ file, reason }) => ({
    level: 'warning',
    message: message(`Not analysed: ${reason}.`),
    locations: [{ physicalLocation: { artifactLocation: artifact(file) } }],
  }));
  const driver = {
    name: 'midwatch',
    rules: rules.map(({ name, summary }) => ({ id: name, shortDescription: { text: summary } })),
  };
  const invocations = [{ executionSuccessful: true, toolExecutionNotifications }];
  return {
    $schema: 'https://json.schemastore.org/sarif-2.1.0.json',
    version: '2.1.0',
    runs: [{ tool: { driver }, invocations, results, properties: { analysed, suppressed } }],
  };
}

const artifact = (file: string) => ({ uri: file.split('/').map(encodeURIComponent).join('/') });

/** In SARIF a single brace starts a placeholder. */
const message = (text: string) => ({ text: text.replace(/[{}]/g, '$&$&') });
