/** USD per million tokens. `cacheWrite` is for the five-minute cache, and no input token costs more. */
function price(input: number, output: number, cacheRead = input / 10) {
  return { input, output, cacheRead, cacheWrite: input * 1.25 };
}

/** The price of the most expensive current model, so that the cost cap errs towards stopping early. */
export const FALLBACK_PRICE = price(10, 50);

const PRICES = new Map([
  ['claude-fable-5-2', price(8, 40)],
  ['claude-fable-5-1', price(10, 50, 0.25)],
  ['claude-fable-5', price(10, 50)],
  ['claude-opus-5-6', price(4, 20, 0.2)],
  ['claude-opus-5-5', price(4, 20, 0.2)],
  ['claude-opus-5', price(5, 25)],
  ['claude-opus-4-8', price(5, 25)],
  ['claude-opus-4-7', price(5, 25)],
  ['claude-opus-4-6', price(5, 25)],
  ['claude-opus-4-5', price(5, 25)],
  ['claude-opus-4-1', price(15, 75)],
  ['claude-sonnet-5-6', price(2, 10)],
  ['claude-sonnet-5-5', price(2, 10)],
  ['claude-sonnet-5', price(2, 10)],
  ['claude-sonnet-4-6', price(3, 15)],
  ['claude-haiku-5-5', price(0.1, 0.5)],
  ['claude-haiku-4-5', price(1, 5)],
]);

const LONG_PROMPT_TOKENS = 100_000;
const LONG_PROMPT_PRICES = new Map([['claude-haiku-5-5', price(0.5, 2.5)]]);

/** A date or a platform's version may follow the name. Any other suffix, such as `-fast`, may change the price. */
const NAME = /claude-[a-z]+-\d+([-.]\d{1,2})?(?=([-@](\d{8}|latest|default))?(-v\d+)?(:\d+)?$)/;

/** `us.anthropic.claude-haiku-4-5-20251001-v1:0` and `anthropic/claude-haiku-4.5` are `claude-haiku-4-5`. */
function normaliseModelName(model: string): string {
  return NAME.exec(model.toLowerCase())?.[0].replace('.', '-') ?? model;
}

export function isPriced(model: string): boolean {
  return PRICES.has(normaliseModelName(model));
}

export function findPrice(model: string, promptTokens: number) {
  const name = normaliseModelName(model);
  const longPrice = promptTokens > LONG_PROMPT_TOKENS ? LONG_PROMPT_PRICES.get(name) : undefined;
  return longPrice ?? PRICES.get(name) ?? FALLBACK_PRICE;
}
