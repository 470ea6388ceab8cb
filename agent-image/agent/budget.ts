import { findPrice } from '../../lib/clients/anthropic/prices.js';
import type { RunSpec, Spend } from '../../lib/contracts/run-spec.js';
import { calculateCost, countPromptTokens, type TokenUsage } from './models.js';

/** Limits on a reply, in tokens, thinking included. */
const FULL_REPLY = 16_000;
const SHORT_REPLY = 4_000;
const SHORTEST_DIAGNOSIS = 1_000;
/** Tokens for what is not counted beforehand: the API's own prompt for tools, and the last turn's notice. */
const MARGIN = 1_000;
/** Tokens reserved for tool results on every turn but the last. */
const MIN_RESULTS = 4_000;

export type Cap = 'turns' | 'cost';

export interface Turn {
  promptTokens: number;
  maxTokens: number;
  /** The cap that makes this turn the last, if one does. */
  finalCap?: Cap;
}

/** Counts turns and dollars, and only allows a request whose worst case fits under both caps. */
export class Budget {
  spent: Spend;
  /** Never less than the next prompt's size. */
  private promptTokens = MARGIN;
  private costBeforeTurn = 0;

  constructor(
    private readonly spec: Pick<RunSpec, 'max_turns' | 'max_cost_usd' | 'spent'>,
    private readonly model: string,
  ) {
    this.spent = spec.spent;
  }

  /** Assumes one token per byte, an upper bound, until the API reports the real count. */
  addToPrompt(content: unknown): void {
    this.promptTokens += Buffer.byteLength(JSON.stringify(content));
  }

  /** The next turn, or the cap that forbids one. */
  nextTurn(): Turn | Cap {
    const turnsLeft = this.spec.max_turns - this.spent.turns;
    if (turnsLeft < 1) return 'turns';
    const { output, cacheWrite, spare } = this.afterPrompt();
    const { promptTokens } = this;
    // A turn must leave enough for a last one, which reads this one's prompt, reply and results.
    const reserve = (promptTokens + MARGIN + MIN_RESULTS) * cacheWrite + SHORT_REPLY * output;
    const ordinary = Math.floor((spare - reserve) / (output + cacheWrite));
    if (turnsLeft > 1 && ordinary >= SHORT_REPLY)
      return { promptTokens, maxTokens: Math.min(ordinary, FULL_REPLY) };
    const last = Math.floor(spare / output);
    if (last < SHORTEST_DIAGNOSIS) return 'cost';
    const finalCap = turnsLeft > 1 ? 'cost' : 'turns';
    return { promptTokens, maxTokens: Math.min(last, FULL_REPLY), finalCap };
  }

  /** How many bytes the prompt can grow by while a last turn is still affordable. */
  resultBytesLeft(): number {
    const { output, cacheWrite, spare } = this.afterPrompt();
    return (spare - SHORT_REPLY * output) / cacheWrite;
  }

  /** Charges the turn's worst case: nothing read from the cache, and the longest reply. */
  chargeWorstCase({ promptTokens, maxTokens }: Turn): void {
    const worst = { input_tokens: 0, cache_creation_input_tokens: promptTokens, output_tokens: maxTokens };
    this.costBeforeTurn = this.spent.cost_usd;
    const cost_usd = this.costBeforeTurn + calculateCost(this.model, worst);
    this.spent = { turns: this.spent.turns + 1, cost_usd };
  }

  /** Replaces that charge with the real cost. */
  chargeActual(usage: TokenUsage): void {
    this.spent = { ...this.spent, cost_usd: this.costBeforeTurn + calculateCost(this.model, usage) };
    this.promptTokens = countPromptTokens(usage) + usage.output_tokens + MARGIN;
  }

  /** Refunds that charge for a request that never reached the model. The turn still counts. */
  refund(): void {
    this.spent = { ...this.spent, cost_usd: this.costBeforeTurn };
  }

  /** Prices per token, and the budget left after the prompt, in millionths of a dollar. */
  private afterPrompt() {
    // At the long-prompt price, since one large result can cross into it.
    const { output, cacheWrite } = findPrice(this.model, Infinity);
    const left = (this.spec.max_cost_usd - this.spent.cost_usd) * 1e6;
    return { output, cacheWrite, spare: left - this.promptTokens * cacheWrite };
  }
}
