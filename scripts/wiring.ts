import path from 'node:path';
import type { Wiring } from '../src/cli/services/wiring';
import type { Environment } from '../src/core/environment';

/** The one place where the command line and the worker meet. */
export function wiringFor(env: Environment): Wiring {
  return {
    env,
    entry: path.join(__dirname, 'longhaul.js'),
    async runWorker(target) {
      (await import('../worker/standalone.js')).tuneV8();
      await (await import('../worker/standalone.js')).runStandalone(target, env);
    },
  };
}
