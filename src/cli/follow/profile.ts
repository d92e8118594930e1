import { say } from '../view/terminal';

/** Prints when a start passed its checkpoints, counted from the start of the process. */
export class Profile {
  constructor(private readonly isOn: boolean) {
    for (const { name, startTime } of performance.getEntriesByType('mark'))
      this.passed(name, performance.timeOrigin + startTime);
  }

  /** `at` is in milliseconds since 1970. */
  passed(name: string, at: number = performance.timeOrigin + performance.now()): void {
    if (this.isOn) say(`${(at - performance.timeOrigin).toFixed(0).padStart(6)} ms  ${name}`);
  }
}
