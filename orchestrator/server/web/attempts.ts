const MAX_FAILURES = 10;
const WINDOW_MS = 60_000;

/** Wrong tokens at the sign-in form, by address. All counts are reset together, which bounds the memory. */
export class LoginAttempts {
  private readonly wrong = new Map<string, number>();
  private endsAt = 0;

  /** 0 when this address may try now. */
  secondsToWait(address: string, now: number): number {
    const isSpent = now < this.endsAt && (this.wrong.get(address) ?? 0) >= MAX_FAILURES;
    return isSpent ? Math.ceil((this.endsAt - now) / 1000) : 0;
  }

  recordFailure(address: string, now: number): void {
    if (now >= this.endsAt) {
      this.wrong.clear();
      this.endsAt = now + WINDOW_MS;
    }
    this.wrong.set(address, (this.wrong.get(address) ?? 0) + 1);
  }
}
