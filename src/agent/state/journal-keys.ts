// Every record of a session's journal. The names are stored, so none of them may change.
import { claimKey, resultKey } from '../../platform/store/journal';
import type { ChildSpec, Conclusion } from './child-specs';

export const sessionKeys = {
  // A child's own journal
  childSpec: resultKey<ChildSpec>('child.brief'),
  conclusion: resultKey<Conclusion>('child.conclusion'),
  /** In the journal of a tree's root: the id of its child with this number. They count from 0, without gaps. */
  child: (rootRunId: string, place: number) => claimKey<string>(`${rootRunId}.child-${place}`),
};
