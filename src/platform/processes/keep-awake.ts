import { type ChildProcess, spawn } from 'node:child_process';
import type { Environment } from '../../core/environment';
import { tryOrUndefined } from '../../core/errors';

/** Bridges the gaps between one piece of work and the next. */
const LINGER_MS = 10_000;
/** A fork holds the worker up, so it waits until the first request is out. */
const START_DELAY_MS = 500;

const systemd = (what: string): string[] => [`--what=${what}`, '--who=Longhaul', '--why=An agent is at work'];

/** The program, and the arguments to try in turn. A desktop heeds only `sleep`, which a remote login may be refused. */
export const SLEEP_INHIBITOR =
  process.platform === 'darwin'
    ? { name: 'caffeinate', ways: [['-i']] }
    : { name: 'systemd-inhibit', ways: [systemd('idle:sleep'), systemd('idle')] };

/** Keeps the machine from going to sleep for as long as there is work, and a little longer. */
export class KeepAwake {
  private child: ChildProcess | undefined;
  private timer: NodeJS.Timeout | undefined;
  private until = 0;

  /** Without a `program` it does nothing. */
  constructor(
    private readonly program: string | undefined,
    private readonly env: Environment,
    private readonly onRefused: () => void,
    private readonly lingerMs = LINGER_MS,
  ) {}

  /** There is work now, or there will be in `delayMs`. */
  extend(delayMs = 0): void {
    const { program } = this;
    if (!program) return;
    this.until = Math.max(this.until, performance.now() + delayMs + this.lingerMs);
    this.timer ??= setTimeout(() => {
      this.inhibit(program, SLEEP_INHIBITOR.ways);
      this.releaseWhenIdle();
    }, START_DELAY_MS).unref();
  }

  [Symbol.dispose](): void {
    clearTimeout(this.timer);
    this.child?.stdin?.end();
    this.timer = this.child = undefined;
  }

  private releaseWhenIdle(): void {
    const leftMs = this.until - performance.now();
    if (leftMs <= 0) this[Symbol.dispose]();
    else this.timer = setTimeout(() => this.releaseWhenIdle(), Math.min(leftMs, this.lingerMs)).unref();
  }

  /** It lasts as long as `cat` does, whose input ends with this process, however that dies. */
  private inhibit(program: string, [args, ...others]: readonly string[][]): void {
    if (!args) return this.onRefused();
    const { PATH } = this.env;
    const child = tryOrUndefined(() =>
      spawn(program, [...args, 'cat'], { cwd: '/', env: { PATH }, stdio: ['pipe', 'ignore', 'ignore'] }),
    );
    this.child = child;
    const tryNext = (): void => {
      if (this.child === child) this.inhibit(program, others);
    };
    child?.once('error', tryNext).once('exit', tryNext).unref();
    child?.stdin?.on('error', () => undefined);
  }
}
