import { Context } from '@temporalio/activity';
import { succeeds } from '../src/core/errors';
import { type Listing, SEARCH_ATTRIBUTES } from '../src/core/visibility';

const REMEMBERED_MS = 30_000;

/** A query names them all. Asking the operator service instead would take rights that a worker may not have. */
const PROBE = Object.values(SEARCH_ATTRIBUTES)
  .map((name) => `${name} = "-"`)
  .join(' AND ');

/** Finds out whether the namespace has the search attributes. Setting one that it lacks would stall the workflow. */
export class Indexing {
  private known: { at: number; isIndexed: Promise<boolean> } | undefined;

  async complete<Facts extends { listing: Listing }>(facts: Facts): Promise<Facts> {
    if (!this.known || Date.now() - this.known.at > REMEMBERED_MS) {
      const counted = Context.current().client.workflow.count(`WorkflowId = "-" AND ${PROBE}`);
      this.known = { at: Date.now(), isIndexed: succeeds(counted) };
    }
    return { ...facts, listing: { ...facts.listing, isIndexed: await this.known.isIndexed } };
  }
}
