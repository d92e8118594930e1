import type { Environment } from '../../core/environment';

export type OtlpSignal = 'traces' | 'metrics' | 'logs';
export type Warn = (message: string) => void;

interface OtlpDestination {
  readonly url: string;
  readonly isJson: boolean;
  /** As `name=value,name=value`. */
  readonly headers: string;
  readonly timeoutMillis: number;
}

export type Destinations = Readonly<Record<OtlpSignal, OtlpDestination | undefined>>;

const DEFAULT_ENDPOINT = 'http://localhost:4318';
/** Half of the standard's, so that a worker whose collector hangs still ends before `longhaul down` kills it. */
const DEFAULT_TIMEOUT_MS = 5000;

/** Where the standard variables send each signal. They may be meant for another program, so none is fatal. */
export function destinationsIn(env: Environment, warn: Warn): Destinations {
  const of = (signal: OtlpSignal): OtlpDestination | undefined => {
    const found = destinationOf(signal, env);
    if (typeof found !== 'string') return found;
    warn(`No ${signal} are exported: ${found}`);
    return undefined;
  };
  return { traces: of('traces'), metrics: of('metrics'), logs: of('logs') };
}

/** A string says what is wrong. */
function destinationOf(signal: OtlpSignal, env: Environment): OtlpDestination | string | undefined {
  const read = (name: string): string | undefined => env[name]?.trim() || undefined;
  const own = (setting: string): string => `OTEL_EXPORTER_OTLP_${signal.toUpperCase()}_${setting}`;
  const shared = (setting: string): string => `OTEL_EXPORTER_OTLP_${setting}`;
  const nameOf = (setting: string): string => (read(own(setting)) ? own(setting) : shared(setting));

  const choice = `OTEL_${signal.toUpperCase()}_EXPORTER`;
  const endpoint = read(nameOf('ENDPOINT'));
  const exporter = read(choice)?.toLowerCase() ?? (endpoint ? 'otlp' : 'none');
  if (exporter === 'none' || read('OTEL_SDK_DISABLED')?.toLowerCase() === 'true') return undefined;
  if (!/(^|,)\s*otlp\s*(,|$)/.test(exporter)) return `${choice} is ${exporter}, and Longhaul has only otlp.`;

  const protocol = read(nameOf('PROTOCOL')) ?? 'http/protobuf';
  if (protocol !== 'http/protobuf' && protocol !== 'http/json')
    return `${nameOf('PROTOCOL')} is ${protocol}, and Longhaul has only http/protobuf and http/json.`;

  const url = read(own('ENDPOINT')) ?? `${(endpoint ?? DEFAULT_ENDPOINT).replace(/\/$/, '')}/v1/${signal}`;
  if (!/^https?:\/\//i.test(url) || !URL.canParse(url)) return `${nameOf('ENDPOINT')} is not an http or https URL.`;

  const timeoutMillis = Number(read(nameOf('TIMEOUT')) ?? DEFAULT_TIMEOUT_MS);
  if (!Number.isFinite(timeoutMillis) || timeoutMillis <= 0) return `${nameOf('TIMEOUT')} is not a number of ms.`;

  const headers = [read(shared('HEADERS')), read(own('HEADERS'))].filter(Boolean).join(',');
  return { url, isJson: protocol === 'http/json', headers, timeoutMillis };
}
