// Writes the JSON Schemas for editors from the zod schemas. `npm run schemas` builds first.
import { writeFileSync } from 'node:fs';
import { policyJsonSchema } from '../dist/agent-image/proof/policy-file.js';
import { jsonSchemas } from '../dist/orchestrator/config/schemas.js';

const schemas = { ...jsonSchemas(), 'policy.schema.json': policyJsonSchema() };
for (const [name, schema] of Object.entries(schemas)) {
  writeFileSync(
    new URL(`../workflows/schemas/${name}`, import.meta.url),
    `${JSON.stringify(schema, null, 2)}\n`,
  );
}
