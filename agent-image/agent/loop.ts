import type Anthropic from '@anthropic-ai/sdk';
import { Outage } from '../../lib/util/errors.js';
import type { Job } from '../job.js';
import { Budget, type Cap, type Turn } from './budget.js';
import { describeUsage, modelId } from './models.js';
import {
  backOff,
  CACHE,
  cleanReply,
  createClient,
  type HistoryMessage,
  request,
  type RequestFailure,
  withBreakpoints,
} from './request.js';
import { declareTool, runCalls, sanitise, type Tool } from './tool.js';

export interface Conversation {
  system: string;
  briefing: string;
  tools: Tool[];
  /** The tool that submits the diagnosis. */
  finishTool: string;
}

type Ending = 'finished' | Cap | 'refusal' | 'context' | 'unfinished';

const MAX_REMINDERS = 2;

/** Runs the tool loop until the model finishes or reaches a cap. Throws on a fatal error or at the deadline. */
export async function runConversation(job: Job, conversation: Conversation) {
  const loop = new Loop(job, conversation);
  const ended = await loop.run();
  const { budget, model, lastText, wasLastTurn } = loop;
  return { ended, spent: budget.spent, model, lastText, wasLastTurn };
}

class Loop {
  readonly model: string;
  readonly budget: Budget;
  /** The model's latest text, or its reason for refusing. */
  lastText?: string;
  /** The model was warned that this was its last turn. */
  wasLastTurn = false;

  private readonly client = createClient();
  private readonly prefix: { system: Anthropic.TextBlockParam[]; tools: Anthropic.Tool[] };
  /** Append-only: an edit would invalidate the cache and the signatures on thinking blocks. */
  private readonly messages: HistoryMessage[] = [];
  private hasAnswered = false;
  private failuresInARow = 0;
  private reminders = 0;

  constructor(
    private readonly job: Job,
    private readonly conversation: Conversation,
  ) {
    this.model = modelId(job.spec.model);
    this.budget = new Budget(job.spec, this.model);
    this.prefix = {
      // A separate breakpoint lets all runs of a workflow share the cached tools and instructions.
      system: [{ type: 'text', text: sanitise(conversation.system), cache_control: CACHE }],
      tools: conversation.tools.map(declareTool),
    };
    this.budget.addToPrompt(this.prefix);
  }

  async run(): Promise<Ending> {
    const { system, briefing, finishTool } = this.conversation;
    await this.job.report({ type: 'transcript', role: 'system', content: sanitise(system) });
    await this.addUserMessage(sanitise(briefing));
    for (;;) {
      const turn = this.budget.nextTurn();
      if (typeof turn === 'string') return turn;
      if (turn.finalCap && !this.wasLastTurn) {
        this.wasLastTurn = true;
        await this.addUserMessage(
          `This is your last turn. Call ${finishTool} now, with what you found, what you tried and ` +
            'what a person should do next. No other tool will run.',
        );
      }
      const reply = await this.requestReply(turn);
      const ending = 'error' in reply ? await this.handleFailure(reply) : await this.handleReply(reply, turn);
      if (ending) return ending;
    }
  }

  /** Reports the worst-case cost before the request, so that a crash cannot lose it. */
  private async requestReply(turn: Turn): Promise<Anthropic.Message | RequestFailure> {
    const { job, budget, model, messages } = this;
    job.signal.throwIfAborted();
    budget.chargeWorstCase(turn);
    await job.report({ type: 'spend', ...budget.spent });
    const params = { ...this.prefix, model, messages: withBreakpoints(messages), max_tokens: turn.maxTokens };
    const reply = await request(this.client, params, job.signal);
    if (!('error' in reply)) budget.chargeActual(reply.usage);
    else if (!reply.mayBeBilled) budget.refund();
    await job.report({ type: 'spend', ...budget.spent });
    if (!('error' in reply)) await job.report({ type: 'progress', message: describeUsage(reply.usage) });
    return reply;
  }

  private async handleFailure(failure: RequestFailure): Promise<Ending | undefined> {
    if (failure.kind === 'fatal') throw failure.error;
    if (failure.kind === 'context') return 'context';
    const retry = this.budget.nextTurn();
    if (typeof retry !== 'string') await backOff(this.job, failure, ++this.failuresInARow);
    else if (this.hasAnswered) await this.job.report({ type: 'progress', message: failure.error.message });
    // The model never answered, so "capped" would wrongly suggest raising the limits.
    else throw new Outage(`${failure.error.message}. The run's limits allow no retry: try again later.`);
    return undefined;
  }

  private async handleReply(reply: Anthropic.Message, turn: Turn): Promise<Ending | undefined> {
    this.hasAnswered = true;
    this.failuresInARow = 0;
    const content = cleanReply(reply.content);
    await this.job.report({ type: 'transcript', role: 'assistant', content });
    const prose = content
      .flatMap((block) => (block.type === 'text' && block.text.trim() ? [block.text] : []))
      .join('\n');
    this.lastText = reply.stop_details?.explanation || prose || this.lastText;

    switch (reply.stop_reason) {
      case 'refusal':
        return 'refusal';
      case 'model_context_window_exceeded':
        return 'context';
      case 'tool_use':
      case 'end_turn':
      case 'stop_sequence':
      case 'pause_turn':
        break;
      default:
        // `max_tokens`, `schema_enforcement_failed` or a new one. A truncated edit can still be valid input.
        if (turn.finalCap) return turn.finalCap;
        await this.addUserMessage(
          `Your reply stopped early (${reply.stop_reason}) and was discarded: none of its tool calls ran. ` +
            'Take a smaller step.',
        );
        return undefined;
    }

    if (content.length > 0) this.messages.push({ role: 'assistant', content });
    const calls = content.filter((block) => block.type === 'tool_use');
    if (calls.length > 0) return (await this.useTools(calls, turn)) ? 'finished' : turn.finalCap;
    if (turn.finalCap || reply.stop_reason === 'pause_turn') return turn.finalCap;
    if (++this.reminders > MAX_REMINDERS) return 'unfinished';
    await this.addUserMessage(
      `Nobody reads plain text replies. Continue with the tools, or call ${this.conversation.finishTool}.`,
    );
    return undefined;
  }

  private async useTools(calls: Anthropic.ToolUseBlock[], turn: Turn): Promise<boolean> {
    const { tools, finishTool } = this.conversation;
    const limits = { maxBytes: this.budget.resultBytesLeft(), only: turn.finalCap && finishTool };
    const { results, finished } = await runCalls(this.job, tools, calls, limits);
    if (results.length > 0) await this.addUserMessage(results);
    return finished;
  }

  private async addUserMessage(content: string | Anthropic.ToolResultBlockParam[]): Promise<void> {
    const blocks = typeof content === 'string' ? [{ type: 'text' as const, text: content }] : content;
    this.messages.push({ role: 'user', content: blocks });
    this.budget.addToPrompt(content);
    await this.job.report({ type: 'transcript', role: 'user', content });
  }
}
