/** The time that the worker spent on a turn's context before the message was sent, and need not spend after. */
export class Savings {
  totalMs = 0;
  private isAsked = false;
  private preparedMs = 0;

  /** False if this message's context has been asked for already. */
  begin(): boolean {
    const isFirst = !this.isAsked;
    this.isAsked = true;
    return isFirst;
  }

  prepared({ ms }: { ms: number }): void {
    if (this.isAsked) this.preparedMs = ms;
  }

  /** The message is sent. A preparation that is still under way counts for nothing. */
  collect(): number {
    const savedMs = this.preparedMs;
    this.totalMs += savedMs;
    this.forget();
    return savedMs;
  }

  forget(): void {
    this.isAsked = false;
    this.preparedMs = 0;
  }
}
