import { onTestFinished, vi } from 'vitest';
import { z } from 'zod';
import { type Conversation, runConversation } from '../../../agent-image/agent/loop.js';
import { defineTool, type Tool } from '../../../agent-image/agent/tool.js';
import type { Job } from '../../../agent-image/job.js';
import type { RunEvent } from '../../../lib/contracts/run-report.js';
import type { RunSpec } from '../../../lib/contracts/run-spec.js';
import {
  messagesServer,
  type Reply,
  type Script,
  type ServerOptions,
} from '../../support/messages-server.js';

export const FINISH = [{ tool: 'finish' }];
export const echo = (text: string) => ({ tool: 'echo', input: { text } });

interface Options {
  spec?: Partial<RunSpec>;
  conversation?: Partial<Conversation>;
  server?: ServerOptions;
  extraTools?: Tool[];
  onEvent?: (event: RunEvent) => void;
}

/** The real loop and SDK against a scripted server. A list of replies repeats its last. */
export async function setUp(script: Script | Reply[], options: Options = {}) {
  const server = await messagesServer(
    Array.isArray(script) ? (_request, index) => script[index] ?? script.at(-1) ?? [] : script,
    options.server,
  );
  vi.stubEnv('ANTHROPIC_API_KEY', server.key);
  vi.stubEnv('ANTHROPIC_BASE_URL', server.url);
  onTestFinished(async () => {
    vi.unstubAllEnvs();
    await server.close();
  });

  const events: RunEvent[] = [];
  const controller = new AbortController();
  const job: Job = {
    spec: {
      version: 1,
      run_id: 'run',
      workflow: 'fix-broken-pipeline',
      instructions: '',
      model: 'opus',
      max_turns: 20,
      max_cost_usd: 5,
      timeout_minutes: 30,
      started_at: new Date().toISOString(),
      spent: { turns: 0, cost_usd: 0 },
      pipeline: { id: 'shop', repo: 'shop', path: '.', variables: [] },
      failure: {},
      caveats: [],
      publish: false,
      ...options.spec,
    },
    workDir: '',
    signal: controller.signal,
    async report(event) {
      events.push(structuredClone(event));
      options.onEvent?.(event);
    },
  };

  const echoed: string[] = [];
  const tools = [
    defineTool({
      name: 'echo',
      description: 'Returns its text.',
      input: z.object({ text: z.string(), times: z.int().default(1) }),
      async run({ text, times }) {
        echoed.push(text);
        return text.repeat(times);
      },
    }),
    defineTool({
      name: 'finish',
      description: 'Ends the run.',
      input: z.object({}),
      run: async () => ({ finished: true }),
    }),
    ...(options.extraTools ?? []),
  ];
  const conversation = { system: 'Fix it.', briefing: 'It broke.', tools, finishTool: 'finish' };
  return {
    server,
    requests: server.requests,
    controller,
    echoed,
    events: <Type extends RunEvent['type']>(type: Type) =>
      events.filter((event): event is Extract<RunEvent, { type: Type }> => event.type === type),
    run: () => runConversation(job, { ...conversation, ...options.conversation }),
  };
}
