import { useEffect, useState } from "preact/hooks";
import { Shown } from "../parts";
import { execute } from "../socket";
import type { Outcome } from "../types";

const PERIOD_MILLIS = 1000;

export function Cluster() {
  const [members, setMembers] = useState<Outcome | null>(null);
  useEffect(() => {
    let isOpen = true;
    const look = async () => {
      if (!isOpen) return;
      setMembers(await execute("SHOW CLUSTER"));
      setTimeout(look, PERIOD_MILLIS);
    };
    look();
    return () => {
      isOpen = false;
    };
  }, []);
  return (
    <>
      <div class="bar">
        <h1>Cluster</h1>
        <span class="note">The processes of this service, and each one's share of the work</span>
      </div>
      <section class="card">
        <Shown outcome={members} />
      </section>
    </>
  );
}
