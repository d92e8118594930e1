import { setFlagsFromString } from 'node:v8';

/** The flags hold for the whole process, so only a process that is nothing but a worker sets them. */
export function tuneV8(): void {
  // On a large machine, V8 lets a heap grow to four times what is live. Every spawn pays for that, page by page.
  setFlagsFromString('--heap-growing-percent=40');
  // Optimising the shell's parser takes a core for a second, and 30 MB. Commands are too short to repay that.
  setFlagsFromString('--liftoff-only');
}
