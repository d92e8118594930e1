import { setTimeout as sleep } from 'node:timers/promises';
import { NativeConnection, Runtime } from '@temporalio/worker';
import { messageOf, UserError } from '../src/core/errors';
import { CURE_FOR_OWN, cureFor, type TemporalTarget } from '../src/platform/configuration/temporal';

const FIRST_PAUSE_MS = 200;
const LONGEST_PAUSE_MS = 2000;
const PAUSE_GROWTH = 1.1;
/** A server that is starting answers a moment before it has its namespaces. */
const NAMESPACE_WAIT_MS = 5000;
const ANSWER_LIMIT_MS = 10_000;

/** A worker may well start before its server does. One that the server refuses gives up. */
export async function connect(target: TemporalTarget): Promise<NativeConnection> {
  const { connection } = target;
  let [said, saidAt] = ['', 0];
  for (let pauseMs = FIRST_PAUSE_MS; ; pauseMs = Math.min(pauseMs * PAUSE_GROWTH, LONGEST_PAUSE_MS)) {
    try {
      return await connectOnce(target);
    } catch (error) {
      const cause = messageOf(error);
      const cure = cureFor(cause);
      if (cause !== said) saidAt = performance.now();
      const mayPass = /namespace .* not found/i.test(cause) && performance.now() - saidAt < NAMESPACE_WAIT_MS;
      const advice = target.own && !/namespace/i.test(cause) ? CURE_FOR_OWN : cure;
      if (cure && !mayPass)
        throw new UserError(`Temporal at ${connection.address} cannot be used. ${advice} The cause: ${cause}`);
      if (cause !== said)
        Runtime.instance().logger.warn(
          `Waiting for Temporal at ${connection.address}: ${cause} ${advice ?? ''}`.trim(),
        );
      said = cause;
      await sleep(pauseMs);
    }
  }
}

async function connectOnce({ connection: options, namespace }: TemporalTarget): Promise<NativeConnection> {
  const connection = await NativeConnection.connect(options);
  try {
    await connection.withDeadline(Date.now() + ANSWER_LIMIT_MS, () =>
      connection.workflowService.describeNamespace({ namespace }),
    );
    return connection;
  } catch (error) {
    await connection.close();
    throw error;
  }
}
