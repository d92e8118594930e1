/** What a host must have to take a session or a batch. */
export interface Need {
  readonly cwd?: string;
  readonly resume?: string;
  readonly retry?: string;
  readonly environmentId?: string;
}

export interface Offer {
  readonly queue: string;
  readonly hasWorkspace: boolean;
  /** It also has the environment that the caller handed over, if there is one. */
  readonly isBest: boolean;
}

/** The hosts to pass over. Each counts again once it has polled after its time. */
export type Dismissals = Readonly<Record<string, number>>;

export interface HostActivities {
  offer(need: Need): Promise<Offer>;
  /** The queues of the hosts that have polled lately. Some may be dead. */
  listHosts(): Promise<string[]>;
  /** The same without the dismissed. It fails if none is left. */
  newHosts(dismissed: Dismissals): Promise<string[]>;
  /** Always fails, so that it is retried until no worker of the host takes it. */
  attend(): Promise<never>;
}
