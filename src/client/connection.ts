import {
  Client,
  Connection,
  type ConnectionOptions,
  defaultGrpcRetryOptions,
  makeGrpcRetryInterceptor,
} from '@temporalio/client';
import type { Environment } from '../core/environment';
import { messageOf, UserError } from '../core/errors';
import { oneLine } from '../core/text';
import { ADVICE_FOR_OWN_SERVER, adviceFor, type TemporalTarget } from '../platform/configuration/temporal';
import { workerSecrets } from '../platform/secrets/credentials';
import { redacted } from '../platform/secrets/redaction';
import { codecsFor } from '../platform/store/codecs';

const PROBE_LIMIT_MS = 10_000;
const CAUSE_CHARS = 400;
const START_IT = "Start it, or unset TEMPORAL_ADDRESS to use Longhaul's own.";

const [CANCELLED, UNAVAILABLE] = [1, 14];
const RECONNECT_MS = 2000;
/** How long a call waits for a server that is away. Following a run has no limit. */
export const OUTAGE_LIMIT_MS = 5 * 60_000;
/** Whoever makes these looks after an outage, and tells of it. */
const FOLLOWING = /\/(GetWorkflowExecutionHistory|QueryWorkflow)$/;
/** A busy workflow refuses a query while another waits. The SDK's pause of over a second would outlast the run, and hold up the exit. */
const FOLLOWING_RETRY = defaultGrpcRetryOptions({ initialIntervalMs: () => 100 });

/** Nothing answered at all, which waiting may cure. */
export class ServerAway extends UserError {}

type Interceptor = NonNullable<ConnectionOptions['interceptors']>[number];
type GrpcCall = ReturnType<Interceptor>;

/** The SDK retries from a timer. If the connection has closed by then, gRPC throws there, which would end the process. */
const unlessClosed: Interceptor = (options, nextCall) => {
  try {
    return nextCall(options) as GrpcCall;
  } catch (error) {
    const ignore = (): void => undefined;
    const start: GrpcCall['start'] = (metadata, listener) => {
      listener?.onReceiveMessage?.(null);
      listener?.onReceiveStatus?.({ code: CANCELLED, details: messageOf(error), metadata });
    };
    const sending = { sendMessage: ignore, sendMessageWithContext: ignore, halfClose: ignore };
    return { ...sending, start, startRead: ignore, cancelWithStatus: ignore } as Partial<GrpcCall> as GrpcCall;
  }
};

/** A retry repeats the request's id, so a start or a signal that had got through is not made twice. */
function waitingOut(address: string, notify: (line: string) => void): Interceptor {
  const usual = defaultGrpcRetryOptions();
  return (options, nextCall) => {
    if (FOLLOWING.test(options.method_definition.path))
      return makeGrpcRetryInterceptor(FOLLOWING_RETRY)(options, nextCall);
    if (Number.isFinite(Number(options.deadline))) return makeGrpcRetryInterceptor(usual)(options, nextCall);
    let awaySince: number | undefined;
    let hasSaid = false;
    const retryableDecider: typeof usual.retryableDecider = (attempt, status) => {
      if (Number(status.code) !== UNAVAILABLE) return usual.retryableDecider(attempt, status);
      const awayMs = Date.now() - (awaySince ??= Date.now());
      if (awayMs > RECONNECT_MS && !hasSaid) {
        notify(`Temporal does not answer at ${address}. Waiting for it.`);
        hasSaid = true;
      }
      return awayMs < OUTAGE_LIMIT_MS;
    };
    return makeGrpcRetryInterceptor({ ...usual, retryableDecider })(options, nextCall);
  };
}

/** A client whose calls wait for a server that is away for a while. */
export async function connectTo(
  target: TemporalTarget,
  env: Environment,
  notify: (line: string) => void = () => {},
): Promise<Client> {
  const { address, tls, apiKey } = target.connection;
  const { namespace } = target;
  const dataConverter = { payloadCodecs: codecsFor(target, env) };
  // `connect` says only that its time is up, whatever was refused, and takes any namespace.
  if ((tls && !target.own) || apiKey || namespace !== 'default') {
    await queryServer(target, env, PROBE_LIMIT_MS, ({ workflowService }) =>
      workflowService.describeNamespace({ namespace }),
    ).catch((error: unknown) => {
      const cause = oneLine(redacted(messageOf(error), workerSecrets(env)), CAUSE_CHARS);
      const usual = `Check that it is up${tls ? ', that it speaks TLS, and whether it wants a client certificate' : ''}.`;
      const advice = adviceFor(cause);
      throw new (advice ? UserError : ServerAway)(
        `Temporal at ${address} cannot be used. ${advice ?? usual} The cause: ${cause}`,
      );
    });
  }
  const interceptors = [waitingOut(address, notify), unlessClosed];
  const connection = await Connection.connect({ ...optionsFor(target), interceptors }).catch(() => {
    if (target.own) throw new ServerAway(`Longhaul's server does not answer at ${address}. ${ADVICE_FOR_OWN_SERVER}`);
    throw new ServerAway(`Temporal does not answer at ${address}. ${START_IT} If it needs TLS, set TEMPORAL_TLS=true.`);
  });
  return new Client({ connection, namespace, dataConverter });
}

/** Puts questions to a server. Unlike a session's client, it does not wait for one that is down to come back. */
export async function queryServer<T>(
  target: TemporalTarget,
  env: Environment,
  limitMs: number,
  ask: (client: Client) => Promise<T>,
): Promise<T> {
  const dataConverter = { payloadCodecs: codecsFor(target, env) };
  const connection = Connection.lazy({ ...optionsFor(target), interceptors: [] });
  return connection
    .withDeadline(Date.now() + limitMs, () =>
      ask(new Client({ connection, namespace: target.namespace, dataConverter })),
    )
    .finally(() => connection.close());
}

function optionsFor({ connection }: TemporalTarget): ConnectionOptions {
  // gRPC would send even loopback traffic to a proxy that the environment names.
  const direct = /^(127\.|localhost:|\[::1\])/.test(connection.address) && { 'grpc.enable_http_proxy': 0 };
  // By default, the pause before it connects again grows to two minutes.
  return { ...connection, channelArgs: { ...direct, 'grpc.max_reconnect_backoff_ms': RECONNECT_MS } };
}
