import type { Environment } from '../../core/environment';
import type { TemporalTarget } from '../../platform/configuration/temporal';

/** What the command line cannot import for itself. */
export interface Wiring {
  readonly env: Environment;
  /** The file that Node runs, for starting a worker in the background. */
  readonly entry: string;
  runWorker(target: TemporalTarget): Promise<void>;
}
