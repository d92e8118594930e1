import { Worker } from '@temporalio/worker';
import { globalHandlers } from '@temporalio/worker/lib/workflow/vm-shared';

type CreatorArguments = Parameters<(typeof Worker)['createWorkflowCreator']>;
type Creator = ReturnType<(typeof Worker)['createWorkflowCreator']>;

/**
 * By default the SDK gives each call into a workflow 5 s of wall time. That starts a thread for each call, and takes a
 * stalled process for a workflow that loops: Node then aborts as it cuts the workflow short (nodejs/node#38503).
 */
export class UntimedWorker extends Worker {
  protected static override createWorkflowCreator(...[bundle, options, logger]: CreatorArguments): Creator {
    const untimed = { ...options, isolateExecutionTimeoutMs: undefined as unknown as number };
    return super.createWorkflowCreator(bundle, untimed, logger);
  }
}

/**
 * Runs workflows on the main thread, and without taking a stack trace for each promise, which is most of what a workflow
 * task costs. The Web UI's call stack is then empty. See docs/contributing/performance.md for the gain.
 * It takes over the process's unhandled rejections, so it suits only a process that is nothing but a worker.
 */
export class InlineWorker extends UntimedWorker {
  protected static override async createWorkflowCreator(...[bundle, options, logger]: CreatorArguments): Creator {
    const creator = await super.createWorkflowCreator(bundle, { ...options, debugMode: true }, logger);
    globalHandlers.uninstall();
    return creator;
  }
}
