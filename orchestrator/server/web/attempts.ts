const MOST_WRONG = 10;
const WINDOW_MS = 60_000;

/** Wrong tokens at the sign-in form, by address. All counts start afresh together, which bounds the memory. */
export class Attempts {
  private readonly wrong = new Map<string, number>();
  private endsAt = 0;

  /** 0 when this address may try now. */
  secondsToWait(address: string, now: number): number {
    const isSpent = now < this.endsAt && (this.wrong.get(address) ?? 0) >= MOST_WRONG;
    return isSpent ? Math.ceil((this.endsAt - now) / 1000) : 0;
  }

  noteWrong(address: string, now: number): void {
    if (now >= this.endsAt) {
      this.wrong.clear();
      this.endsAt = now + WINDOW_MS;
    }
    this.wrong.set(address, (this.wrong.get(address) ?? 0) + 1);
  }
}
