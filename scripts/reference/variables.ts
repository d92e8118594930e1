// The environment variables. They are read in many places and have no schema, so a test holds this list to the source.
import { PEM_VARIABLES } from '../../src/platform/configuration/temporal';
import { WORKER_DEFAULTS } from '../../src/platform/configuration/worker';
import { bullets } from './markdown';

const { modelSlots, commandSlots, grace } = WORKER_DEFAULTS;

/** By heading. A key may hold several names, with spaces between them. */
export const VARIABLES: Readonly<Record<string, Readonly<Record<string, string>>>> = {
  State: {
    LONGHAUL_HOME: "All of Longhaul's state (default `~/.longhaul`).",
    LONGHAUL_STORE: 'A store that hosts share, as `s3://bucket/prefix`.',
    AWS_ENDPOINT_URL_S3: "That store's address, if it is not AWS.",
    LONGHAUL_ENCRYPTION_KEY:
      'Encrypts what Temporal keeps. It is 32 bytes in base64 or hex. Of several, separated by commas, the first encrypts.',
    CLAUDE_CODE_PLUGIN_CACHE_DIR: "Where Claude Code's plugins are (default `~/.claude/plugins`).",
  },
  Providers: {
    'ANTHROPIC_API_KEY ANTHROPIC_AUTH_TOKEN ANTHROPIC_BASE_URL':
      "The key, or bearer token, and the address of Anthropic's API or a gateway.",
    ANTHROPIC_CUSTOM_HEADERS: 'More headers, one `Name: value` a line.',
    ANTHROPIC_DEFAULT_OPUS_MODEL: 'An id that replaces the current Opus. `SONNET`, `HAIKU` and `FABLE` have the same.',
    'CLAUDE_CODE_USE_BEDROCK AWS_REGION': 'Bedrock needs the first set to `1`, and a region.',
    AWS_BEARER_TOKEN_BEDROCK: "Replaces AWS's usual credentials.",
    ANTHROPIC_BEDROCK_REGION_PREFIX: 'The inference profile, such as `global` or `jp`.',
    'CLAUDE_CODE_USE_VERTEX CLOUD_ML_REGION ANTHROPIC_VERTEX_PROJECT_ID':
      'Vertex AI needs the first set to `1`, a region and a project.',
    'ANTHROPIC_BEDROCK_BASE_URL ANTHROPIC_VERTEX_BASE_URL': 'Another address for that cloud.',
    'CLAUDE_CODE_SKIP_BEDROCK_AUTH CLAUDE_CODE_SKIP_VERTEX_AUTH':
      '`1` if a gateway there signs the requests. It is sent `ANTHROPIC_AUTH_TOKEN`.',
    'OPENAI_API_KEY OPENAI_BASE_URL OPENAI_ORG_ID OPENAI_PROJECT_ID': 'For `openai/` models.',
  },
  Temporal: {
    TEMPORAL_CLI_PATH: "The Temporal CLI that runs Longhaul's own server.",
    TEMPORAL_ADDRESS: 'The `host:port` of a server of your own. Those below need it.',
    'TEMPORAL_NAMESPACE TEMPORAL_API_KEY TEMPORAL_UI_URL': 'Its namespace, key and Web UI.',
    TEMPORAL_TLS: '`true` or `false`. If unset, a key or any TLS variable turns TLS on.',
    [Object.values(PEM_VARIABLES)
      .map(([path]) => path)
      .join(' ')]: 'PEM files without a passphrase. With `_DATA` for `_PATH`, each takes the text itself.',
    TEMPORAL_TLS_SERVER_NAME: "The name on the server's certificate.",
    'TEMPORAL_GRPC_META_*': 'Headers. `TEMPORAL_GRPC_META_X_TEAM=blue` sends `x-team: blue`.',
  },
  Workers: {
    LONGHAUL_MODEL_SLOTS: `Requests to the model at once (default \`${modelSlots}\`).`,
    LONGHAUL_COMMAND_SLOTS: `Commands, hooks and checks at once (default \`${commandSlots}\`).`,
    LONGHAUL_DRAIN_GRACE: `How long work may go on after SIGTERM (default \`${grace}\`).`,
    LONGHAUL_HEARTBEAT_TIMEOUT:
      'How long a dead worker goes unnoticed (default `3s` with a local server, otherwise `30s`).',
    LONGHAUL_KEEP_AWAKE: '`0` lets the machine sleep during work.',
    LONGHAUL_HEALTH_ADDRESS: 'The `host:port` for health and metrics.',
    LONGHAUL_LOG_LEVEL: '`debug`, `info` (the default), `warn` or `error`.',
    LONGHAUL_LOG_FILE: '`0` logs to stderr only, and not to `$LONGHAUL_HOME/logs/`.',
  },
  'Forges and proxies': {
    'GITHUB_TOKEN GITHUB_SERVER_URL GITEA_TOKEN GITEA_SERVER_URL': "A forge's token, and the only server that gets it.",
    'HTTPS_PROXY HTTP_PROXY ALL_PROXY': 'An HTTP, HTTPS or SOCKS proxy.',
    NO_PROXY: 'Domains and address ranges to reach directly.',
    NODE_EXTRA_CA_CERTS: 'The authority of a proxy that inspects TLS.',
  },
  Telemetry: {
    OTEL_EXPORTER_OTLP_ENDPOINT:
      'Turns on traces, metrics and logs. Each `OTLP_` variable also has a form for one signal.',
    OTEL_EXPORTER_OTLP_PROTOCOL: '`http/protobuf` (the default) or `http/json`.',
    'OTEL_{TRACES,METRICS,LOGS}_EXPORTER': '`otlp` or `none`.',
    'OTEL_EXPORTER_OTLP_HEADERS OTEL_EXPORTER_OTLP_TIMEOUT OTEL_SDK_DISABLED OTEL_SERVICE_NAME OTEL_RESOURCE_ATTRIBUTES OTEL_BSP_SCHEDULE_DELAY OTEL_METRIC_EXPORT_INTERVAL':
      'As OpenTelemetry defines them.',
    LONGHAUL_TELEMETRY_CONTENT: '`1` adds prompts, answers and tool results, with secrets masked.',
  },
  'Set for commands': {
    'LONGHAUL_ITEM LONGHAUL_ITEM_NAME LONGHAUL_ITEM_<COLUMN>':
      "The values of a job's placeholders, for a command that names them.",
    LONGHAUL_COMMAND: "Marks a command's processes, so that a stop finds them all.",
  },
};

export function variablesSection(): string {
  const sections = Object.entries(VARIABLES).map(([heading, variables]) => {
    const entries = Object.entries(variables).flatMap(([names, text]) =>
      names.split(' ').map((term) => ({ term, text })),
    );
    return [`### ${heading}`, '', ...bullets(entries)].join('\n');
  });
  return sections.join('\n\n');
}
