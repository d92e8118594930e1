import type { Environment } from '../../src/core/environment';
import type { Program } from '../support/rig/program';
import type { Rig } from '../support/rig/rig';

const startedWith = new WeakMap<Program, string>();

/** Gives the rig a worker with these variables. One that an earlier test left running with them stays. */
export async function workerWith(rig: Rig, env: Environment) {
  if (startedWith.get(rig.worker) !== JSON.stringify(env) || rig.worker.child.killed) {
    await rig.worker.kill();
    await addWorker(rig, env);
  }
  return rig.worker;
}

/** Starts one beside any that is still there. */
export async function addWorker(rig: Rig, env: Environment) {
  await rig.startWorker(env);
  startedWith.set(rig.worker, JSON.stringify(env));
}
