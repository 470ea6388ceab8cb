import { z } from 'zod';
import { SOURCES } from '../triggers/sources.js';
import { revertParamsSchema } from '../incidents/trigger.js';
import { MAX_BODY_BYTES, MAX_DEPTH } from '../http/body.js';
import * as schemas from '../triggers/request-schemas.js';

/** zod's references point at the root of their own schema, so what they name moves to `components`. */
function converter(components: Record<string, unknown>) {
  let serial = 0;
  return (schema: z.ZodType) => {
    const prefix = `s${serial++}`;
    const text = JSON.stringify(z.toJSONSchema(schema, { io: 'input', unrepresentable: 'any' }));
    const moved = text.replaceAll('"#/$defs/', `"#/components/schemas/${prefix}`);
    const { $defs = {}, $schema: _, ...rest } = JSON.parse(moved) as z.core.JSONSchema.JSONSchema;
    for (const [name, definition] of Object.entries($defs)) components[prefix + name] = definition;
    return rest;
  };
}

export function openApiDocument() {
  const components: Record<string, unknown> = {};
  const convert = converter(components);
  const json = (description: string, schema: z.ZodType) => ({
    description,
    content: { 'application/json': { schema: convert(schema) } },
  });
  const parameters = (place: string, object: z.ZodObject) => {
    const { properties = {}, required = [] } = convert(object);
    return Object.entries(properties).map(([name, schema]) => ({
      name,
      in: place,
      required: required.includes(name),
      schema,
    }));
  };
  const body = (schema: z.ZodType) => ({
    required: true,
    ...json(`At most ${MAX_BODY_BYTES / 1e6} MB, and ${MAX_DEPTH} levels deep.`, schema),
  });
  const refused = { default: json('Why the request was refused.', schemas.errorSchema) };
  const open = (summary: string) => ({
    get: { summary, security: [], responses: { 200: { description: 'OK' }, ...refused } },
  });

  const triggers = SOURCES.flatMap((source) => {
    const post = {
      summary: source.summary,
      security: [source.verify ? { signature: [] } : { token: [] }],
      parameters: parameters('query', schemas.triggerQuerySchema),
      requestBody: body(source.schema),
      responses: { 202: json('Stored, or ignored.', schemas.triggersAcceptedSchema), ...refused },
    };
    return source.paths.map((path) => [path, { post }] as const);
  });
  const paths = {
    '/v1/workflows/{name}/runs': {
      post: {
        summary: "Report a pipeline's failure or success",
        parameters: [
          ...parameters('path', z.object({ name: z.string() })),
          ...parameters('header', schemas.runHeadersSchema),
        ],
        requestBody: body(
          z.union([
            schemas.runParamsSchema,
            revertParamsSchema.describe('For revert-fix.'),
            z.strictObject({}).describe('Every pipeline. Not for fix-broken-pipeline.'),
          ]),
        ),
        responses: { 202: json('Stored.', schemas.runAcceptedSchema), ...refused },
      },
    },
    '/v1/runs': {
      get: {
        summary: 'List runs, newest first',
        parameters: parameters('query', schemas.pageQuerySchema),
        responses: { 200: json('One page.', schemas.runPageSchema), ...refused },
      },
    },
    '/v1/runs/{id}': {
      get: {
        summary: 'Read a run',
        parameters: parameters('path', schemas.runPathSchema),
        responses: { 200: json('The run.', schemas.runDocumentSchema), ...refused },
      },
    },
    '/v1/approvals': {
      get: {
        summary: 'List the runs that wait for a person',
        responses: {
          200: json('Oldest first.', z.object({ approvals: z.array(schemas.approvalSchema) })),
          ...refused,
        },
      },
    },
    '/v1/approvals/{id}': {
      post: {
        summary: "Start a waiting run's next workflow, or turn it down",
        parameters: parameters('path', schemas.runPathSchema),
        requestBody: body(schemas.decisionSchema),
        responses: { 200: json('Decided.', schemas.approvalSchema), ...refused },
      },
    },
    ...Object.fromEntries(triggers),
    '/v1/triggers/github': {
      post: {
        summary:
          "A GitHub webhook, signed in X-Hub-Signature-256. It brings a pull request's next poll forward",
        security: [{ github: [] }],
        responses: { 202: { description: 'Accepted.' }, ...refused },
      },
    },
    '/v1/slack/actions': {
      post: {
        summary: "A click on an approval's button in Slack",
        security: [{ slack: [] }],
        responses: { 200: { description: 'Accepted.' }, ...refused },
      },
    },
    '/healthz': open('The process is up'),
    '/readyz': open('The store answers'),
    '/metrics': open('Prometheus metrics'),
    '/openapi.json': open('This document'),
  };
  const securitySchemes = {
    token: { type: 'http', scheme: 'bearer', description: 'MIDWATCH_TOKEN' },
    signature: { type: 'apiKey', in: 'header', name: 'Authorization', description: "The body's HMAC-SHA256" },
    slack: { type: 'apiKey', in: 'header', name: 'X-Slack-Signature', description: "Slack's signature" },
    github: {
      type: 'apiKey',
      in: 'header',
      name: 'X-Hub-Signature-256',
      description: "sha256= and the body's HMAC",
    },
  };
  return {
    openapi: '3.1.0',
    info: { title: 'midwatch', version: '1' },
    security: [{ token: [] }],
    paths,
    components: { schemas: components, securitySchemes },
  };
}
