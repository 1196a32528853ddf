# Triton's Python backend, and the code that it runs.
- says: |
    No module named
    cannot import name
    Error importing numpy
    numpy.core.multiarray failed to import
    compiled using NumPy 1.x cannot be run in
    numpy.dtype size changed
  codes: [LoadFailed]
  party: environment
  cause: The Python that runs the model lacks a package, or has another version of it. Triton uses its image's own
    Python, not the one that the model was written in. triton_python_backend_utils exists only inside Triton.
  fix: name the package, at the version that the model was made with, in spec.model.requirements; or install it in
    Triton's image or in the environment that EXECUTION_ENV_PATH names, or put the module beside model.py
- says: |
    No module named 'encodings'
    Could not find platform independent libraries
    failed to get the Python codec of the filesystem encoding
    The Python environment should contain an 'activate' script
    Failed to get the canonical path for
    archive_read_(open_filename|next_header|data_block) failed
    triton_python_backend_stub error while loading shared libraries
  codes: [LoadFailed]
  party: environment
  cause: The environment in EXECUTION_ENV_PATH is not there, is not a conda-pack archive, or has another version of
    Python than the one that the backend's stub was built for.
  fix: pack an environment of the image's Python version with conda-pack, or build a stub for yours, and give its
    path as Triton sees it
- says: |
    Stub process ... (is not healthy|is unhealthy)
    Failed to obtain the health mutex
    Timed out occurred while waiting for the stub process
    Failed to initialize stub stub process exited unexpectedly
  codes: [ProcessPoisoned, LoadFailed]
  certainty: Vague
  party: model
  cause: The model's Python process died or hung. It was killed for memory, crashed in native code, called exit, or
    ran out of /dev/shm.
  fix: look for an OOM kill or a signal just before this in Triton's log, and raise the memory limit and the size of
    /dev/shm; `modelpact verify` reproduces the run
- says: |
    Failed to increase the shared memory pool size
    Unable to initialize shared memory key
    boost::interprocess::(bad_alloc|lock_exception)
    Bus error
  codes: [InferenceFailed, LoadFailed]
  party: environment
  cause: /dev/shm is full. The Python backend passes every tensor through it, each instance takes its own share, and a
    container gets only 64 MiB by default.
  fix: enlarge /dev/shm (docker's --shm-size, or pod.sharedMemory in the resource), run fewer instances, and do not
    keep requests or tensors after execute
- says: |
    Number of InferenceResponse objects do not match
    Expected a list in the execute return
    Expected an 'InferenceResponse' object in the execute
    Expected a None object in the execute
  codes: [InferenceFailed]
  party: model
  cause: execute gets a list of requests and must return a list with one InferenceResponse for each, in order. Code
    that answers only the first, returns inside its loop, or gives a response for each row works until requests are
    merged.
  fix: append exactly one response for each request, errors included, and return the list after the loop
- says: |
    is using the decoupled mode and the execute function must return None
    Non-decoupled model cannot send more than one response
    Unable to send response
    Response sender has been closed
    can only be used in (the |)decoupled
  codes: [InferenceFailed]
  party: model
  cause: The code and the config disagree on streaming. A decoupled model sends through the request's response sender,
    ends with the FINAL flag once, and returns None; any other returns one response for each request.
  fix: set model_transaction_policy's decoupled to match the code, and send nothing after the FINAL flag
- says: |
    Tensor is stored in GPU and cannot be converted to NumPy
    can't convert cuda ... tensor to numpy
    Tensor dtype is BF16 and cannot be converted to NumPy
    Python backend does not support GPU tensors
  codes: [InferenceFailed]
  party: model
  cause: NumPy holds only CPU tensors, and no BF16. Another model's answer may stay on the GPU, where that model ran.
  fix: read it with from_dlpack(tensor.to_dlpack()) and move it with .cpu(), or ask for CPU memory with
    preferred_memory in the call and FORCE_CPU_ONLY_INPUT_TENSORS in the config
- says: |
    DLPack tensor is not contiguous
    DLPack does not have support for string tensors
    tensors cannot be converted to DLPack
    NumPy dtype is not supported
    c_python_backend_utils.Tensor ... Invoked with
  codes: [InferenceFailed]
  party: model
  cause: The model built a tensor from something that the backend cannot carry. pb_utils.Tensor takes a NumPy array of
    a Triton dtype, with text as dtype=object, and DLPack takes only contiguous numeric tensors.
  fix: convert with np.asarray(value, dtype=...), or call .contiguous() before to_dlpack
- says: |
    'NoneType' object has no attribute '(as_numpy|to_dlpack|is_cpu|shape|triton_dtype)'
  within: &python [Failed to process the request, model.py, python_backend, GRPC Execute Failed, as_numpy,
    UNAVAILABLE Internal]
  codes: [InputMissing]
  party: model
  cause: get_input_tensor_by_name or get_output_tensor_by_name returned None. The name in model.py is not the config's,
    an optional input was not sent, or a call to another model failed and its has_error was not checked.
  fix: use the config's names, and test for None and for has_error() before reading a tensor
- says: |
    incompatible (constructor|function) arguments
    module '(triton|c)_python_backend_utils' has no attribute
    BLS is only supported during the 'execute' function
    has no attribute 'TritonPythonModel'
    auto_complete_config function in model
  within: [python_backend_utils, TritonPythonModel, BLS is only, auto_complete_config]
  codes: [InferenceFailed, LoadFailed]
  party: model
  cause: model.py does not use the backend's API as this release has it. It passes the wrong arguments, uses something
    that came in a later release, or lacks the class TritonPythonModel.
  fix: compare the call with the signature in the message and the backend's manual for this release, or use a newer
    image
- says: |
    (a bytes-like object is required not 'str'|can only concatenate str not "bytes")
    '(numpy.ndarray|str|bytes|numpy.bytes_)' object has no attribute '(decode|encode)'
    Object of type bytes is not JSON serializable
    text input must (be |)of type str
    TextEncodeInput must be
    can't convert np.ndarray of type numpy.(object|bytes|str)
    could not convert string to float b
    codec can't (decode byte|encode character)
  codes: [InferenceFailed]
  party: model
  cause: A BYTES input reaches a Python model as an array of bytes objects, with the batch axis in front. The code
    takes it for str, indexes it one level too few, or decodes it with the wrong encoding.
  fix: read it as [item.decode("utf-8") for item in array.reshape(-1)], and return text as UTF-8 in an array of
    dtype=object
- says: |
    cannot identify image file
    (_src|ssize|buf).empty
    Unrecognized image format
    Unknown image file format
    Invalid (JPEG|PNG) (data|header)
  codes: [InferenceFailed]
  party: either
  cause: The bytes that reached the decoder are not an image file. The client sent pixels, base64 or a path where the
    model expects the encoded file, or the model passes on the array with its batch axis.
  fix: send the file's own bytes, and decode one element at a time
- says: |
    (Syntax|Indentation|Tab)Error
  within: *python
  codes: [ArtifactCorrupt]
  party: model
  cause: The model's source is not valid for the Python in Triton's image, which may be older than yours.
- says: |
    FileNotFoundError
    PermissionError
    Read-only file system
    (Can't|Unable to) load (tokenizer|config for|the configuration|weights)
    Repo id must be in the form
    couldn't connect to ... huggingface.co
  within: *python
  codes: [LoadFailed, InferenceFailed]
  party: model
  cause: The model opens a file that is not there or not allowed where Triton runs. A relative path starts at Triton's
    working folder, not the model's, and a download needs a network and a writable cache.
  fix: keep the file in the model's folder, and build its path from __file__ or args["model_repository"]
- says: |
    Cannot re-initialize CUDA in forked subprocess
  codes: [InferenceFailed, LoadFailed]
  party: model
  cause: The model forks workers after it has used CUDA, which a forked process cannot inherit.
  fix: use the spawn start method, or more instances of the model in place of workers
- says: |
    Failed to process the request
    GRPC Execute Failed
    model.py (N|line N in) (execute|initialize|module)
    in ensemble ... (Value|Type|Key|Index|Attribute|Assertion|Name)Error
    TritonModelException
  certainty: Wrapper
  codes: [InferenceFailed, LoadFailed]
  party: either
  cause: The model's own Python code raised this exception, and Triton only passes it on. Such code often assumes one
    row, one shape or one kind of value, while a tensor arrives with its batch axis in front.
  fix: read model.py at the line in the trace, with the input that failed; `modelpact verify` tries the shapes and
    values that the contract allows
- says: |
    assignment destination is read-only
    The given NumPy array is not writ(e|)able
  codes: [InferenceFailed]
  party: model
  cause: The code changes an array that is a view of a message's bytes.
  fix: copy it first, with np.array(array)
- says: |
    RuntimeError Already borrowed
    dictionary changed size during iteration
    This event loop is already running
  within: *python
  codes: [InferenceFailed]
  party: model
  cause: Requests that run at once, in the model's own threads or coroutines, share an object that serves one at a
    time, such as a fast tokenizer.
  fix: give each its own copy or take a lock, or use more instances in place of threads
