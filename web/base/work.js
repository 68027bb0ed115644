// Work that waits for the next frame, so that a burst of changes is drawn once, and input gets its
// turn between slow charts. The body is marked busy while work or an answer is outstanding.

const FRAME_MILLISECONDS = 25;
const waitingWork = new Set();
let outstanding = 0;
let isPrinting = false; // No frame comes before the print, so work does not wait for one.

function countOutstanding(change) {
  outstanding += change;
  document.body.ariaBusy = String(outstanding > 0);
}

function soon(work) {
  if (!waitingWork.size) {
    countOutstanding(1);
    requestAnimationFrame(doWaitingWork);
  }
  waitingWork.add(work);
  if (isPrinting) queueMicrotask(() => waitingWork.delete(work) && work());
}

function doWaitingWork() {
  const end = performance.now() + FRAME_MILLISECONDS;
  const batch = [...waitingWork];
  waitingWork.clear();
  for (const work of batch) {
    try {
      if (performance.now() < end) work();
      else soon(work);
    } catch (error) {
      reportError(error); // One chart's failure leaves the others alone.
    }
  }
  countOutstanding(-1);
}

const announceChange = () => dispatchEvent(new Event("statechange"));

// Has the page brought up to date with the view and the runs.
const changed = () => soon(announceChange);
