import { checkWorker } from '../../../src/cli/services/readiness';
import { succeeds } from '../../../src/core/errors';
import { LONGHAUL, Program } from '../../support/rig/program';
import { useRuntime } from '../../support/runtime';
import { afterTest, scratch, until } from '../../support/scratch';
import { useS3 } from './s3';

/** A Temporal server and an S3 server, and no worker but those of the machines that a test makes. */
export function useCluster() {
  const runtime = useRuntime();
  const s3 = useS3();
  beforeAll(() => runtime.rig.worker.kill());

  return (shared = {}) => {
    const { rig } = runtime;
    const store = { ...s3(), ...shared };

    /** It has a home of its own, and nothing in common with the others but the two servers. */
    function machine(name: string, files = {}) {
      const folder = scratch(files);
      const env = { ...rig.env, ...store, HOME: folder.dir, LONGHAUL_HOME: folder.path('home'), MACHINE: name };
      const start = (...args: string[]) => {
        const program = new Program(process.execPath, [LONGHAUL, ...args], { cwd: folder.dir, env });
        afterTest(() => program.kill());
        return program;
      };
      return { ...folder, name, env, start, longhaul: (...args: string[]) => start(...args).ended };
    }

    async function host(name: string, files = {}) {
      const made = machine(name, files);
      const worker = made.start('worker');
      await until(`the worker of ${name}`, () => {
        if (worker.child.exitCode !== null) throw new Error(worker.output.stderr);
        return succeeds(checkWorker(rig.address, worker.child.pid));
      });
      return { ...made, worker };
    }

    return { rig, machine, host };
  };
}
