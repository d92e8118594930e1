import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Environment } from '../../../src/core/environment';

/** The built command line, whether this file runs from dist/ or, under jest, from the source. */
export const LONGHAUL = path.join(
  __dirname,
  '../../..',
  __filename.endsWith('.ts') ? 'dist' : '',
  'scripts/longhaul.js',
);

export interface Ended {
  code: number | null;
  stdout: string;
  stderr: string;
}

/** A child process, in a group of its own, with its output collected. */
export class Program {
  readonly child: ChildProcess;
  readonly output = { stdout: '', stderr: '' };
  readonly ended: Promise<Ended>;

  constructor(command: string, args: readonly string[], options: { cwd: string; env: Environment; stdin?: string }) {
    this.child = spawn(command, args, { cwd: options.cwd, env: options.env, detached: true });
    this.child.stdin?.end(options.stdin);
    for (const name of ['stdout', 'stderr'] as const) {
      this.child[name]?.setEncoding('utf8').on('data', (text: string) => (this.output[name] += text));
    }
    this.ended = once(this.child, 'close').then(() => ({ code: this.child.exitCode, ...this.output }));
  }

  async kill(): Promise<void> {
    this.child.kill('SIGKILL');
    await this.ended;
  }
}

const POLL = { leastMs: 20, mostMs: 250, timesTheProbe: 10 };

/** Waits until `probe` gives something truthy, and returns that. The dearer a probe, such as a query, the rarer it is made. */
export async function until<T>(what: string, probe: () => T | Promise<T>, limitMs = 120_000): Promise<NonNullable<T>> {
  for (const deadline = Date.now() + limitMs; Date.now() < deadline;) {
    const began = performance.now();
    const found = await probe();
    if (found) return found;
    await sleep(Math.min(POLL.leastMs + POLL.timesTheProbe * (performance.now() - began), POLL.mostMs));
  }
  throw new Error(`Gave up waiting for ${what}.`);
}
